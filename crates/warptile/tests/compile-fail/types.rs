use std::rc::Rc;

use warptile::driver::{Access, Buffer, Stream};

fn a_reference_to_device_memory(buffer: &Buffer) -> &[u8] {
    buffer
}

fn choosing_what_a_drop_frees(buffer: &mut Buffer) {
    *buffer.address() = 8;
}

fn a_copy_that_only_borrows_its_host_memory(buffer: &Buffer, bytes: &mut [u8]) {
    std::mem::forget(buffer.stream().read_async(buffer, 0, bytes));
}

fn sending_what_is_not_send(stream: &Stream, owner: Rc<()>) {
    _ = unsafe { Buffer::from_raw(stream, 0, 0, Access::Read, owner) };
}

fn main() {}
