//! One turn of one contender. The peers' worker does the same, with these numbers.

use std::time::Duration;

use miette::Result;
use warptile::Device;
use warptile::driver::{Buffer, Event};

pub const WARM_UP: usize = 5;
pub const SAMPLES: usize = 20;
/// Several times any L2 cache. Clearing it also lets the host queue ahead of the GPU.
pub const FLUSH_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
pub struct Pace {
    /// How many turns each contender takes.
    pub rounds: usize,
    /// Before each turn, so that no contender inherits a clock that the last one's power use lowered.
    pub rest: Duration,
}

impl Pace {
    pub const THOROUGH: Pace = Pace { rounds: 15, rest: Duration::from_millis(100) };
    /// For large families of short kernels, whose turns take about 10 ms.
    pub const BRISK: Pace = Pace { rounds: 7, rest: Duration::from_millis(25) };
}

pub struct Timer {
    flush: Buffer,
    events: Vec<[Event; 2]>,
}

impl Timer {
    pub fn new(device: &Device) -> Result<Timer> {
        let stream = device.stream().expect("a GPU has a stream");
        let pair = |_| Ok([Event::new(stream.context())?, Event::new(stream.context())?]);
        let events = (0..WARM_UP + SAMPLES).map(pair).collect::<Result<_>>()?;
        Ok(Timer { flush: Buffer::zeroed(stream, FLUSH_BYTES)?, events })
    }

    /// Each sample of whatever `queue` puts on the device's stream, in milliseconds.
    pub fn time_work(&self, queue: &mut dyn FnMut() -> Result<()>) -> Result<Vec<f64>> {
        for [start, end] in &self.events {
            self.flush.fill(0)?;
            start.record(self.flush.stream())?;
            queue()?;
            end.record(self.flush.stream())?;
        }
        let samples = self.events[WARM_UP..].iter();
        samples.map(|[start, end]| Ok(end.elapsed_since(start)?.as_secs_f64() * 1e3)).collect()
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
