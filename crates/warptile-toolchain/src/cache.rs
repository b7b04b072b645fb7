//! Where the user's cache is.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use etcetera::base_strategy::choose_native_strategy;

use crate::Error;

/// The folder that warptile keeps its files in, which need not exist yet: `WARPTILE_CACHE_DIR`, or
/// else `warptile` in the platform's cache folder.
pub fn cache_dir() -> Result<PathBuf, Error> {
    match path_variable("WARPTILE_CACHE_DIR") {
        Some(path) => std::path::absolute(&path).map_err(Error::io("resolve", &path)),
        None => {
            let platform = choose_native_strategy().map_err(|_| Error::NoCacheFolder)?;
            Ok(platform.cache_dir().join("warptile"))
        }
    }
}

/// The path in an environment variable. An empty one counts as unset.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The whole number in an environment variable. An empty one counts as unset.
pub(crate) fn number_variable(name: &'static str) -> Result<Option<u64>, Error> {
    let Some(value) = path_variable(name) else { return Ok(None) };
    let value = value.to_string_lossy();
    value.trim().parse().map(Some).map_err(|_| Error::Variable { name, value: value.into_owned() })
}
