use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::simt::{Instrumentation, Lines, Module};
use warptile::thread::*;
use warptile::{Result, TensorSpec};

use crate::assert_refused;

#[device]
fn started(on: bool, skip: Scalar<bool>) -> iket::Token {
    if !on {
        return iket::Token::none();
    }
    if skip { iket::Token::none() } else { iket::range_start("helper") }
}

/// # Safety
/// It is only traced.
#[kernel(threads = 64)]
unsafe fn annotated(out: &Memory<f32>, steps: Scalar<i32>, on: bool) {
    let (out, mut token) = (out.as_ptr(), iket::Token::none());
    let (mut sum, mut seen) = (out.read(thread_id()), scalar(0u64));
    if on {
        iket::mark_with("first", sum);
        iket::mark_with("loaded", out.read(steps * 2) as i8);
    }
    let helper = started(on, steps > 4);
    for step in 0..steps {
        if on {
            iket::range_end_with(token, sum * 2.0);
            token = iket::range_start_with("step", 1.5f32);
            seen += 1;
        }
        if lane_id() == 0 {
            if on {
                iket::mark_with("seen", seen);
            }
        }
        sum += step as f32;
        if sum > 100.0 {
            break;
        }
    }
    for _ in (0..4).unrolled() {
        if on {
            iket::range_push_with("last", sum);
        }
        sum *= sum;
    }
    if on {
        iket::range_end(helper);
    }
    out.write(thread_id(), sum);
}

fn trace(on: bool) -> Module {
    // SAFETY: It is only traced.
    unsafe { annotated(&mut TensorSpec::new([64]), 8, on) }.grid([1; 3]).trace_threads().unwrap()
}

#[test]
fn an_ordinary_build_is_that_of_the_kernel_without_them() {
    let (with, without, target) = (trace(true), trace(false), "sm_90a".parse().unwrap());
    assert_eq!((with.events().events().len(), without.events().events().len()), (6, 0));
    assert_eq!(with.ptx(target).unwrap().text(), without.ptx(target).unwrap().text());
    assert_eq!(
        with.cuda(target, Lines::Directives).unwrap(),
        without.cuda(target, Lines::Directives).unwrap()
    );
    assert_eq!(Module::parse("k.simt", &with.to_string()).unwrap().to_string(), with.to_string());
    let official = with.instrumented(Instrumentation::RunIket).ptx(target).unwrap();
    assert_eq!(official.text().matches("pmevent").count(), 11);
}

/// # Safety
/// It is only traced.
#[kernel(threads = 32)]
unsafe fn calling(body: impl Fn() + Sync) {
    body();
}

macro_rules! traced {
    ($body:expr) => {
        // SAFETY: It is only traced.
        Result::from(unsafe { calling(|| $body) }.grid([1; 3]).trace_threads().map_err(Into::into))
    };
}

#[test]
fn faults_are_refused_at_their_lines() {
    assert_refused(traced!(iket::mark("")), r#""" cannot name an event: it is empty"#);
    assert_refused(traced!(iket::mark_with("half", f16::ONE)), "a payload cannot be f16");
    let ends = r#"the range "r" starts with a payload of u8, and ends here with no payload"#;
    assert_refused(traced!(iket::range_end(iket::range_start_with("r", true))), ends);
}

#[test]
fn a_tile_kernel_strips_its_annotations_and_still_checks_them() {
    #[kernel]
    fn tiles(y: &mut OutTile<f32>, is_named: bool) {
        let token = iket::range_start(if is_named { "all" } else { "" });
        y.store(1.0);
        iket::range_end(token);
    }
    let device = Device::interpreter();
    let mut y = device.zeros([2]).unwrap();
    tiles(y.partition([8]), true).launch(&device).unwrap();
    assert_eq!(y.to_vec().unwrap(), [1.0; 2]);
    let module = tiles(y.partition([8]), true).trace().unwrap();
    assert!(!module.kernels()[0].has(|op| !op.info().is_standard()));
    let refusal = tiles(y.partition([8]), false).launch(&device).unwrap_err().to_string();
    assert!(refusal.contains("cannot name an event: it is empty"), "{refusal}");
}
