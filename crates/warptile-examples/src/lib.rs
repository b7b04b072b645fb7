//! The kernels of the published examples, for the tests, the benchmarks and the demo.
//!
//! The files stay beside their examples, so that a packaged example builds alone. No other crate
//! reaches into another's folder.

/// The kernels of the examples.
#[path = "../../warptile/examples/kernels"]
pub mod kernels {
    pub mod add;
    pub mod chain;
    pub mod compact;
    pub mod convolution;
    pub mod cross_entropy;
    pub mod experts;
    pub mod gemm;
    pub mod hopper_gemm;
    pub mod kv_append;
    pub mod layer_norm;
    pub mod recurrence;
    pub mod reduce;
    pub mod softmax;
    pub mod top_k;
    pub mod top_p;
    pub mod transpose;
}

/// The layer of the tuned kernels' example.
#[cfg(feature = "models")]
#[path = "../../warptile-kernels/examples/decoder_layer/layer.rs"]
pub mod layer;

/// The model of the example that generates text.
#[cfg(feature = "models")]
#[path = "../../../examples/generate/src"]
#[expect(missing_docs, reason = "they are a program's modules")]
pub mod generate {
    pub mod config;
    pub mod model;
}
