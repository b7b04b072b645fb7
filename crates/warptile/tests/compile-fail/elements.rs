use warptile::Device;

fn zeroed_bytes_as_a_string(device: &Device) {
    _ = device.zeros::<String>([1]);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
struct Pointer(Option<&'static u8>);

unsafe impl bytemuck::NoUninit for Pointer {}
impl warptile::Element for Pointer {}

fn main() {}
