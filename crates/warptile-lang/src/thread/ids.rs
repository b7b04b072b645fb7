//! Where a thread is in its launch.

use warptile_simt::{Bounds, Id, Op};

use super::record::{compute, type_of};
use crate::stage::attempt;
use crate::{Element, Scalar, Tile};

#[track_caller]
fn read<T: Element>(id: Id) -> Scalar<T> {
    Tile::new(compute(Op::Id(id), &[], type_of::<T>()))
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident $(/ $unsigned:ident)? = $ids:tt;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name() -> ids!(@type i32 $ids) {
            ids!(@read $ids)
        }

        $(
            #[doc = concat!("[`", stringify!($name), "`] as `u32`.")]
            #[track_caller]
            pub fn $unsigned() -> ids!(@type u32 $ids) {
                ids!(@read $ids)
            }
        )?
    )*};
    (@type $ty:ident $id:ident) => { Scalar<$ty> };
    (@type $ty:ident $ids:tt) => { [Scalar<$ty>; 3] };
    (@read $id:ident) => { read(Id::$id) };
    (@read [$($id:ident),*]) => { [$(read(Id::$id)),*] };
}

ids! {
    /// The thread's number in its block, with x counting fastest.
    thread_id / thread_id_u32 = Thread;
    /// The thread's place in its block along x, y and z.
    #[doc(alias = "threadIdx")]
    thread_xyz / thread_xyz_u32 = [ThreadX, ThreadY, ThreadZ];
    /// The thread's number in its warp.
    lane_id / lane_id_u32 = Lane;
    /// The warp's number in its block.
    warp_id / warp_id_u32 = Warp;
    /// The number in its block of the group of four warps.
    warpgroup_id / warpgroup_id_u32 = Warpgroup;
    /// The block's place in the grid along x, y and z.
    #[doc(alias = "blockIdx")]
    block_id / block_id_u32 = [BlockX, BlockY, BlockZ];
    /// The block's number in its cluster. It needs sm_90.
    cluster_rank / cluster_rank_u32 = BlockInCluster;
    /// The cluster's place in the grid along x, y and z. It needs sm_90.
    cluster_id / cluster_id_u32 = [ClusterX, ClusterY, ClusterZ];
    /// The blocks of the grid along x, y and z.
    #[doc(alias = "gridDim")]
    grid_size = [BlocksX, BlocksY, BlocksZ];
    /// The clusters of the grid along x, y and z. It needs sm_90.
    cluster_count = [ClustersX, ClustersY, ClustersZ];
}

#[track_caller]
fn shape(of: fn(&Bounds) -> Option<[u32; 3]>) -> [usize; 3] {
    let shape = attempt(|tracer| tracer.with_threads(|threads| of(&threads.bounds)));
    shape.flatten().unwrap_or([1; 3]).map(|size| size as usize)
}

/// The threads of a block along x, y and z. The kernel is specialised on them.
#[track_caller]
#[doc(alias = "blockDim")]
pub fn block_shape() -> [usize; 3] {
    shape(|bounds| bounds.threads)
}

/// The blocks of a cluster along x, y and z. The kernel is specialised on them.
#[track_caller]
pub fn cluster_shape() -> [usize; 3] {
    shape(|bounds| bounds.cluster)
}
