//! Tiles, views and tensors whose element type is chosen while the program runs.

use warptile::__private::Arguments;
use warptile::prelude::*;
use warptile::{Argument, Partition, Result, f8e4m3fn, f8e5m2, tf32};

/// Calls `$then!` with its arguments, and then with every element type.
macro_rules! with_types {
    ($then:ident!($($argument:tt)*)) => {
        $then! {
            $($argument)*
            Bool bool, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64,
            F16 f16, Bf16 bf16, F32 f32, F64 f64, Tf32 tf32, E4M3 f8e4m3fn, E5M2 f8e5m2
        }
    };
}

macro_rules! declare {
    ($($variant:ident $ty:ty),*) => {
        /// An element type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Staged)]
        pub enum Ty { $($variant),* }

        #[derive(Clone, Copy, Staged)]
        pub enum AnyTile { $($variant(Tile<$ty>)),* }

        #[derive(Clone, Copy, Staged)]
        pub enum AnyView { $($variant(View<$ty>)),* }

        #[derive(Staged)]
        pub enum AnyOut { $($variant(OutTile<$ty>)),* }

        #[derive(Clone)]
        pub enum AnyTensor { $($variant(Tensor<$ty>)),* }

        pub enum AnyPartition { $($variant(Partition<$ty>)),* }

        $(
            impl From<Tile<$ty>> for AnyTile {
                fn from(tile: Tile<$ty>) -> Self { Self::$variant(tile) }
            }

            impl From<Tensor<$ty>> for AnyTensor {
                fn from(tensor: Tensor<$ty>) -> Self { Self::$variant(tensor) }
            }

            impl From<Partition<$ty>> for AnyPartition {
                fn from(partition: Partition<$ty>) -> Self { Self::$variant(partition) }
            }
        )*

        impl Ty {
            pub const ALL: &[Ty] = &[$(Ty::$variant),*];

            pub fn scalar(self) -> warptile::ir::ScalarType {
                match self { $(Ty::$variant => <$ty as warptile_dtype::Element>::TYPE),* }
            }

            /// A tensor that holds the elements with these bits.
            pub fn tensor(self, device: &Device, shape: &[usize], bits: &[u64]) -> Result<AnyTensor> {
                match self {$(
                    Ty::$variant => {
                        let element = |bits: &u64| <$ty as warptile_dtype::Element>::from_raw(*bits);
                        Ok(device.tensor(shape, &Vec::from_iter(bits.iter().map(element)))?.into())
                    }
                )*}
            }
        }

        impl AnyTile {
            pub fn ty(self) -> Ty {
                match self { $(Self::$variant(_) => Ty::$variant),* }
            }
        }

        fn converted<T: Element>(tile: Tile<T>, to: Ty) -> AnyTile {
            match to { $(Ty::$variant => tile.cast::<$ty>().into()),* }
        }

        fn reinterpreted<T: Element>(tile: Tile<T>, to: Ty) -> AnyTile {
            match to { $(Ty::$variant => tile.bitcast::<$ty>().into()),* }
        }

        impl Argument<AnyView> for &AnyTensor {
            fn bind(self, args: &mut Arguments) -> AnyView {
                match self { $(AnyTensor::$variant(it) => AnyView::$variant(it.bind(args))),* }
            }
        }

        impl Argument<AnyOut> for AnyPartition {
            fn bind(self, args: &mut Arguments) -> AnyOut {
                match self { $(AnyPartition::$variant(it) => AnyOut::$variant(it.bind(args))),* }
            }
        }
    };
}
with_types!(declare!());

/// Evaluates `$body` with `$it` as the typed value in one of the enums above. A list of variants
/// in brackets names the only ones that it can be.
macro_rules! typed {
    ($any:ident($it:pat) = $value:expr => $body:expr) => {
        typed!([Bool I8 U8 I16 U16 I32 U32 I64 U64 F16 Bf16 F32 F64 Tf32 E4M3 E5M2] $any($it) = $value => $body)
    };
    (number $it:pat = $value:expr => $body:expr) => {
        typed!([I8 U8 I16 U16 I32 U32 I64 U64 F16 Bf16 F32 F64] AnyTile($it) = $value => $body)
    };
    (int $it:pat = $value:expr => $body:expr) => {
        typed!([I8 U8 I16 U16 I32 U32 I64 U64] AnyTile($it) = $value => $body)
    };
    (float $it:pat = $value:expr => $body:expr) => {
        typed!([F16 Bf16 F32 F64] AnyTile($it) = $value => $body)
    };
    ([$($variant:ident)*] $any:ident($it:pat) = $value:expr => $body:expr) => {
        match $value {
            $($any::$variant($it) => $body,)*
            #[allow(unreachable_patterns)]
            _ => unreachable!("the value was converted to one of these types"),
        }
    };
}
pub(super) use typed;

impl Ty {
    pub fn is_float(self) -> bool {
        self.scalar().is_float()
    }

    /// The nearest type that has arithmetic.
    pub fn number(self) -> Ty {
        match self {
            Ty::Bool => Ty::U8,
            Ty::Tf32 => Ty::F32,
            Ty::E4M3 | Ty::E5M2 => Ty::F16,
            number => number,
        }
    }
}

impl AnyTile {
    pub fn dims(self) -> Vec<usize> {
        typed!(AnyTile(tile) = self => tile.dims())
    }

    pub fn cast<U: Element>(self) -> Tile<U> {
        typed!(AnyTile(tile) = self => tile.cast())
    }

    pub fn convert(self, to: Ty) -> AnyTile {
        typed!(AnyTile(tile) = self => converted(tile, to))
    }

    pub fn bitcast(self, to: Ty) -> AnyTile {
        typed!(number tile = self => reinterpreted(tile, to))
    }

    pub fn number(self) -> AnyTile {
        self.convert(self.ty().number())
    }

    /// Whole numbers from -1 to 2, whose sums and products are exact in any order.
    pub fn small(self, ty: Ty) -> AnyTile {
        AnyTile::from((self.cast::<i32>() & 3) - 1).convert(ty)
    }
}
