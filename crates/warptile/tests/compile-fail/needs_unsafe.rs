use warptile::driver::{AsyncKernelLaunch, Context, Module};
use warptile::raw::{Access, AtomicMode, Ptr};
use warptile::{Bundle, Launch};

fn machine_code_from_any_bytes(context: &Context, bytes: &[u8]) {
    _ = Module::load(context, bytes);
    _ = Bundle::from_bytes(bytes);
}

fn an_atomic_at_any_address(pointer: Ptr<i32>) {
    _ = pointer.atomic_rmw(AtomicMode::Add, 1, Access::unordered());
}

fn giving_up_the_streams_order(typed: Launch, raw: AsyncKernelLaunch) {
    _ = typed.programmatic_dependent_launch().independent("x");
    _ = raw.programmatic_dependent_launch();
}

fn main() {}
