//! The verifier's and the gate's verdicts. The bytecode crate's tests put them to NVIDIA's tools.

mod docs;
mod gate;
mod verifier;
