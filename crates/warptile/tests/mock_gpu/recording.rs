use std::fs::{self, File};
use std::io;

use warptile::prelude::*;
use warptile::profile::capture::Limits;
use warptile::{Error, RecordingError, Result};

use crate::machine::{Machine, fill};

tests![a_whole_launch_lies_between_two_stamps_until_the_end, what_cannot_be_recorded_is_an_error];

fn a_whole_launch_lies_between_two_stamps_until_the_end(machine: &Machine) -> Result<()> {
    let (device, file) = (machine.device(0), machine.path("a.capture"));
    let recording = device.record(File::create(&file).unwrap(), Limits::default())?;
    let (recorded, mut y) = (recording.device().clone(), device.zeros([8])?);
    let mut kernels = |on: &Device| {
        fill(y.partition([8]), 1.0).launch(on).and_then(|()| on.synchronize()).unwrap();
        let is_kernel = |line: &String| line.contains("fill_kernel") || line.contains("stamp");
        machine.mock.log().into_iter().filter(is_kernel).collect::<Vec<_>>()
    };
    assert_eq!(kernels(&recorded), ["warptile_stamp", "fill_kernel", "warptile_stamp"]);
    assert_eq!(kernels(&device), ["fill_kernel"]);
    recording.finish()?;
    assert_eq!(kernels(&recorded), ["fill_kernel"]);
    let names = String::from_utf8_lossy(&fs::read(file).unwrap()).matches("fill_kernel").count();
    assert_eq!((names, machine.runs()), (1, 1));
    Ok(())
}

fn what_cannot_be_recorded_is_an_error(machine: &Machine) -> Result<()> {
    let on_cpu = Device::interpreter().record(io::sink(), Limits::default());
    assert!(matches!(on_cpu, Err(Error::Recording(RecordingError::NeedsGpu))));
    // There is room for the file's head, and no more.
    let recording = machine.device(0).record(io::Cursor::new([0; 24]), Limits::default())?;
    let mut y = recording.device().zeros([8])?;
    fill(y.partition([8]), 1.0).launch(recording.device())?;
    assert!(matches!(recording.finish(), Err(Error::Recording(RecordingError::Write(_)))));
    Ok(())
}
