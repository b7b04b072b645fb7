//! Results go to stdout, and everything else to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use miette::{MietteHandlerOpts, Result, miette};

/// Keeps diagnostics plain and unwrapped unless a person is reading them.
pub fn style_diagnostics() {
    let _ = miette::set_hook(Box::new(|_| {
        let options = MietteHandlerOpts::new();
        Box::new(if io::stderr().is_terminal() {
            options.build()
        } else {
            options.color(false).terminal_links(false).wrap_lines(false).build()
        })
    }));
}

/// Prints a result and a newline. A reader that has left, such as `head`, is no error.
pub fn result(text: impl Display) -> Result<()> {
    stream(format_args!("{text}\n"))
}

/// Prints a result that ends its own lines, however long it is.
pub fn stream(text: impl Display) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(miette!("could not write to standard output: {error}"))
        }
        _ => Ok(()),
    }
}

/// Prints something that does not stop the command.
pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Prints progress or a diagnostic. If that fails there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}
