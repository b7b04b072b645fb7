//! What a launch checks, and the bytes that the driver gets.

use warptile_driver::{
    Access, Arg, AsyncKernelLaunch, Buffer, Error, Function, Graph, LaunchConfig, MapElement,
    MapLayout, Module, Stream, Swizzle, TensorMap, launch_kernel_pdl,
};
use warptile_mock_driver::{Mock, kernel, module, named};

use crate::launching::{SHAPE, launch};

const RUN: &str = "run [1, 2, 3, 4, 5, 6, 0] []";

/// A `CUlaunchAttribute` that starts with these words, as the mock logs it.
fn attribute(words: &[u32]) -> String {
    let start: String = words.iter().map(|word| format!("{:08x}", word.swap_bytes())).collect();
    format!(" with {start:0<144}")
}

fn launch_with(stream: &Stream, function: &Function, config: LaunchConfig) -> Result<(), Error> {
    // SAFETY: the mock's kernels of no parameters touch no memory.
    unsafe { stream.launch(function, &config, &[]) }
}

fn launch_dependent(stream: &Stream, function: &Function) -> Result<(), Error> {
    // SAFETY: the mock's kernels of no parameters touch no memory.
    unsafe { launch_kernel_pdl(stream, function, &SHAPE, &[]) }
}

fn ran(mock: &Mock, stream: &Stream) -> Vec<String> {
    stream.completion().wait().unwrap();
    mock.log()
}

#[test]
fn only_the_launch_that_opts_in_has_the_attribute() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let function = kernel(&stream, 0);
    let builder = AsyncKernelLaunch::new(&function, SHAPE);
    let pair =
        |stream: &Stream| launch_dependent(stream, &function).and(launch(stream, &function, &[]));
    pair(&stream).unwrap();
    Graph::capture(stream.context(), pair).unwrap().launch(&stream).unwrap();
    // SAFETY: the kernel touches no memory.
    unsafe {
        builder.clone().programmatic_dependent_launch().launch(&stream).unwrap();
        builder.launch_async(&stream).wait().unwrap();
    }
    let dependent = format!("{RUN}{}", attribute(&[6, 0, 1]));
    assert!(dependent.contains("with 060000000000000001000000"));
    assert_eq!(mock.log(), [&dependent, RUN].repeat(3));
}

#[test]
fn with_no_extended_launch_only_ordinary_launches_run() {
    let mock = Mock::incomplete();
    let stream = mock.stream(0);
    let (function, unchecked) = (kernel(&stream, 0), kernel(&stream, 1));
    for refused in [
        launch_dependent(&stream, &function),
        launch_with(&stream, &function, SHAPE.cluster([1, 2, 1])),
        launch_with(&stream, &function, SHAPE.cooperative()),
    ] {
        let Err(Error::Unsupported { reason, .. }) = refused else { panic!("{refused:?}") };
        assert!(reason.contains("no `cuLaunchKernelEx`"));
    }
    assert_eq!(unchecked.params(), Err(Error::MissingSymbol { call: "cuFuncGetParamInfo" }));
    assert_eq!(function.attributes(), Err(Error::MissingSymbol { call: "cuFuncGetAttribute" }));
    launch(&stream, &function, &[]).unwrap();
    assert_eq!(ran(&mock, &stream), [format!("{RUN} in the old way")]);
}

#[test]
fn a_dependent_launch_of_code_for_an_older_target_launches_nothing() {
    let mock = Mock::new();
    // The second is old code on a new GPU, which would race.
    for (ordinal, target) in [(1, "sm_86"), (0, "sm_80")] {
        let stream = mock.stream(ordinal);
        let module = Module::from_ptx(stream.context(), &format!(".target {target}\n")).unwrap();
        let function = module.function("takes_0").unwrap();
        mock.log();
        let refused = launch_dependent(&stream, &function).unwrap_err();
        assert!(matches!(refused, Error::Unsupported { .. }));
        assert!(refused.to_string().contains(&format!("`takes_0` was compiled for {target}")));
        assert_eq!(ran(&mock, &stream), [""; 0]);
    }
}

#[test]
fn clusters_and_shared_memory_are_asked_for_once() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let (function, config) = (kernel(&stream, 0), LaunchConfig::new([16, 2, 1], [1; 3]));
    for _ in 0..2 {
        launch_with(&stream, &function, config.shared_bytes(47 << 10)).unwrap();
        launch_with(
            &stream,
            &function,
            config.shared_bytes(226 << 10).cluster([8, 2, 1]).cooperative(),
        )
        .unwrap();
    }
    let large = format!(
        "run [16, 2, 1, 1, 1, 1, 231424] []{}{}",
        attribute(&[4, 0, 8, 2, 1]),
        attribute(&[2, 0, 1])
    );
    let small = "run [16, 2, 1, 1, 1, 1, 48128] []";
    assert_eq!(
        ran(&mock, &stream),
        ["set 8 to 231424", "set 14 to 1", small, &large, small, &large]
    );
}

#[test]
fn a_shape_beyond_its_limit_launches_nothing() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let (function, one) = (kernel(&stream, 0), [1; 3]);
    for (config, words) in [
        (LaunchConfig::new([0, 1, 1], one), "its grid is [0, 1, 1]"),
        (LaunchConfig::new([1 << 31, 1, 1], one), "from 1 to [2147483647, 65535, 65535]"),
        (LaunchConfig::new([1, 1, 65_536], one), "its grid"),
        (LaunchConfig::new(one, [1, 1, 65]), "its block"),
        (LaunchConfig::new(one, [u32::MAX; 3]), "its block"),
        (LaunchConfig::new(one, [32, 17, 1]), "at most 512 threads"),
        (SHAPE.shared_bytes((226 << 10) + 1), "231425 bytes of dynamic shared memory beside 1024"),
        (SHAPE.cluster([1, 1, 2]), "must divide the grid"),
        (SHAPE.cluster([0, 1, 1]), "must divide the grid"),
        (LaunchConfig::new([32, 1, 1], one).cluster([32, 1, 1]), "at most 16 blocks"),
    ] {
        let error = launch_with(&stream, &function, config).unwrap_err();
        assert!(
            matches!(error, Error::Shape { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    assert_eq!(ran(&mock, &stream), [""; 0]);
    launch_with(
        &stream,
        &function,
        LaunchConfig::new([i32::MAX as u32, 65_535, 65_535], [8, 1, 64]),
    )
    .unwrap();
    let older = mock.stream(1);
    let refused = launch_with(&older, &kernel(&older, 0), SHAPE.cluster(one));
    assert!(matches!(refused, Err(Error::Unsupported { .. })));
}

#[test]
fn arguments_must_match_the_parameters() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let (function, buffer) = (named(&stream, "sized_1_4_16", 3), Buffer::new(&stream, 4).unwrap());
    let layout = function.params().unwrap().iter().map(|param| (param.offset, param.size));
    assert!(layout.eq([(0, 1), (4, 4), (16, 16)]));
    mock.log();
    let (a, b, c) = (Arg::from(-1i8), Arg::bits(1 << 31), Arg::bytes(&[7; 17][1..]));
    let kernel = || "sized_1_4_16".into();
    let count = |given| Error::ArgumentCount { kernel: kernel(), expected: 3, given };
    let size =
        |index, expected, given| Error::ArgumentSize { kernel: kernel(), index, expected, given };
    for (args, error) in [
        (&[a, b][..], count(2)),
        (&[a, b, c, c], count(4)),
        (&[1u16.into(), b, c], size(0, 1, 2)),
        (&[a, Arg::bits(1 << 32), c], size(1, 4, 5)),
        (&[a, Arg::read(&buffer), c], size(1, 4, 8)),
        (&[a, b, Arg::bits(0)], size(2, 16, 8)),
        (&[a, b, Arg::bytes(&[0; 15])], size(2, 16, 15)),
        (
            &[a, Arg::buffer(&buffer, 5, Access::Read), c],
            Error::OutOfBounds { offset: 5, bytes: 0, len: 4 },
        ),
    ] {
        assert_eq!(launch(&stream, &function, args), Err(error));
    }
    launch(&stream, &function, &[a, b, c]).unwrap();
    assert_eq!(
        ran(&mock, &stream),
        [format!("run [1, 2, 3, 4, 5, 6, 0] [255, 2147483648, {}]", "07".repeat(16))]
    );
}

#[test]
fn parameters_are_probed_only_where_the_driver_cannot_count_them() {
    for (mock, log) in [(Mock::new(), &["asked past the last parameter"][..]), (Mock::newer(), &[])]
    {
        let function = module(mock.stream(0).context()).function("takes_3").unwrap();
        assert_eq!(function.params().unwrap().len(), 3);
        assert_eq!(mock.log(), log);
    }
}

#[test]
fn a_kernel_tells_what_it_uses() {
    let found = kernel(&Mock::new().stream(0), 0).attributes().unwrap();
    assert_eq!((found.registers, found.local_bytes, found.shared_bytes), (40, 24, 1024));
    assert_eq!((found.constant_bytes, found.max_threads, found.target), (16, 512, 90));
}

#[test]
fn a_tensor_map_is_encoded_passed_by_value_and_keeps_its_buffer() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let mut layout = MapLayout::new(MapElement::Bf16, &[100, 3], &[256], &[64, 2]);
    (layout.swizzle, layout.nan_fill) = (Swizzle::Bytes128, true);
    let map = TensorMap::new(&Buffer::new(&stream, 728).unwrap(), 16, &layout).unwrap();
    assert_eq!(map.as_bytes().trim_ascii(), b"9 16 [100, 3] [256] [64, 2] [1, 1] 0 3 0 1");
    let function = named(&stream, "sized_128", 1);
    launch(&stream, &function, &[Arg::tensor_map(&map, Access::Read)]).unwrap();
    let bytes: String = map.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    drop(map);
    assert_eq!(
        ran(&mock, &stream),
        ["allocate 728", &format!("run [1, 2, 3, 4, 5, 6, 0] [{bytes}]"), "free"]
    );
}

#[test]
fn on_blackwell_the_map_of_a_small_tensor_has_bit_85_cleared() {
    for (capability, rows, is_set) in
        [((10, 0), 512, false), ((12, 1), 512, false), ((10, 0), 513, true), ((9, 0), 512, true)]
    {
        let mock = Mock::new();
        mock.set_compute_capability(capability.0, capability.1);
        let (buffer, sizes) = (Buffer::new(&mock.stream(0), 1 << 20).unwrap(), [16, rows]);
        let layout = MapLayout::new(MapElement::U8, &sizes, &[256], &[16, 1]);
        let map = TensorMap::new(&buffer, 0, &layout).unwrap();
        assert_eq!(map.as_bytes()[10] & 1 << 5 != 0, is_set, "{capability:?}, {rows} rows");
    }
}

#[test]
fn a_tensor_map_that_breaks_a_rule_is_refused() {
    let mock = Mock::new();
    let buffer = Buffer::new(&mock.stream(0), 1024).unwrap();
    let plain = |sizes, strides, tile| MapLayout::new(MapElement::U32, sizes, strides, tile);
    let good = plain(&[16, 16], &[64], &[16, 16]);
    let changed = |change: fn(&mut MapLayout)| {
        let mut layout = good;
        change(&mut layout);
        layout
    };
    for (offset, layout, words) in [
        (0, plain(&[], &[], &[]), "its rank is 0"),
        (0, plain(&[4; 6], &[16; 5], &[4; 6]), "its rank is 6"),
        (0, plain(&[16, 16], &[4, 64], &[4, 4]), "rank 2 takes 1 strides"),
        (8, good, "must be a multiple of 16"),
        (16, good, "1024 bytes at offset 16 do not fit"),
        (0, plain(&[1 << 31; 2], &[(1 << 40) - 16], &[4, 4]), "do not fit"),
        (0, plain(&[4, (1 << 31) + 1], &[0], &[4, 1]), "from 1 to 2^31"),
        (0, plain(&[0, 1], &[64], &[4, 1]), "from 1 to 2^31"),
        (0, plain(&[4, 4], &[24], &[4, 1]), "multiples of 16 bytes"),
        (0, plain(&[4, 4], &[16], &[4, 257]), "from 1 to 256"),
        (0, plain(&[4, 4], &[16], &[2, 1]), "row of 2 U32"),
        (0, changed(|it| it.steps = Some(&[1, 9])), "from 1 to 8"),
        (0, changed(|it| it.swizzle = Swizzle::Bytes32), "row has 64 bytes"),
        (0, changed(|it| it.nan_fill = true), "U32 has no NaN"),
        (0, changed(|it| it.element = MapElement::U4Padded), "a multiple of 128"),
    ] {
        let error = TensorMap::new(&buffer, offset, &layout).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    TensorMap::new(&buffer, 0, &good).unwrap();
    let older = TensorMap::new(&Buffer::new(&mock.stream(1), 1024).unwrap(), 0, &good);
    assert!(matches!(older, Err(Error::Unsupported { .. })));
}
