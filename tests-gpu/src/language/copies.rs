//! Copying, converting and filling views.

use warptile::Result;
use warptile::prelude::*;

use crate::{Case, Need, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(any_view_becomes_contiguous),
        case!(writes_to_a_view_leave_its_neighbours),
        case!(a_copy_may_overlap_its_source),
        case!(tensors_go_to_the_interpreter_and_back),
        case!(tensors_go_to_another_gpu).needs(Need::TwoDevices),
    ]
}

fn any_view_becomes_contiguous(rig: &Rig) -> Result<()> {
    let x = rig.tensor(&[3, 70, 67], |at| at as i16)?;
    let column = x.select(2, 5)?.unsqueeze(2)?;
    let views = [
        x.transpose()?,
        x.permute([2, 0, 1])?,
        x.slice(2, 3..)?.step_by(1, 3)?,
        column.broadcast([2, 3, 70, 9])?,
    ];
    for view in
        views.into_iter().chain([x.slice(1, ..0)?, x.select(0, 1)?.select(0, 2)?.select(0, 3)?])
    {
        let (copy, floats, host) = (view.contiguous()?, view.cast::<f32>()?, view.to_vec()?);
        assert!(copy.is_contiguous() && copy.shape() == view.shape() && copy.to_vec()? == host);
        assert!(floats.to_vec()?.into_iter().eq(host.into_iter().map(f32::from)));
    }
    Ok(())
}

fn writes_to_a_view_leave_its_neighbours(rig: &Rig) -> Result<()> {
    let x = rig.device.full([3, 5], 9u8)?;
    x.select(1, 0)?.fill(1)?;
    x.slice(1, 2..4)?.transpose()?.copy_from(&[2, 3, 4, 5, 6, 7])?;
    x.slice(0, 1..)?.select(1, 4)?.assign(&rig.device.tensor([], &[0])?)?;
    assert_eq!(x.to_vec()?, [1, 9, 2, 5, 9, 1, 9, 3, 6, 0, 1, 9, 4, 7, 0]);
    Ok(())
}

fn a_copy_may_overlap_its_source(rig: &Rig) -> Result<()> {
    let x = rig.tensor(&[5000], |at| at as u32)?;
    x.slice(0, 1..)?.assign(&x.slice(0, ..4999)?)?;
    assert!(x.to_vec()?.into_iter().eq([0].into_iter().chain(0..4999)));
    Ok(())
}

fn goes_there_and_back(rig: &Rig, other: &Device) -> Result<()> {
    let x = rig.tensor(&[2, 3], |at| at as i64)?;
    let there = x.transpose()?.to(other)?.cast::<i64>()?;
    let mut back = rig.device.zeros([2, 3])?.transpose()?;
    back.assign(&there)?;
    assert_eq!([there.to_vec()?, back.to_vec()?], [[0, 3, 1, 4, 2, 5]; 2]);
    Ok(())
}

fn tensors_go_to_the_interpreter_and_back(rig: &Rig) -> Result<()> {
    goes_there_and_back(rig, &Device::interpreter())
}

fn tensors_go_to_another_gpu(rig: &Rig) -> Result<()> {
    goes_there_and_back(rig, rig.second_device.as_ref().expect("the case needs one"))
}
