use warptile::driver::{Access, Buffer, Pinned, Stream};

fn changing_the_source_of_a_running_copy(buffer: &Buffer, mut bytes: Pinned) {
    let _copy = buffer.stream().write_async(buffer, 0, bytes);
    bytes[0] = 1;
}

fn leaving_a_borrow_with_queued_work(stream: &Stream, owner: &Vec<u8>) {
    _ = unsafe { Buffer::from_raw(stream, 0, 0, Access::Read, owner) };
}

fn main() {}
