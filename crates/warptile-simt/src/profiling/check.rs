//! What the ABI needs of annotations. Whether ranges pair up, and warps converge, is not asked.

use rustc_hash::FxHashMap;
use warptile_iket::{self as iket, Declaration, PayloadType, Schema, SchemaBuilder};
use warptile_target::Located;

use super::tokens::Tokens;
use super::{Annotation, Intrinsic, each_annotation, is_annotated};
use crate::{Error, Kernel, Scalar, Statement};

/// A module's events.
pub(crate) struct Events<'a> {
    pub schema: Schema,
    /// Each name's place in the schema, and its first site.
    places: FxHashMap<&'a str, (usize, &'a Statement)>,
    /// For each kernel.
    pub tokens: Vec<Tokens>,
}

/// The faults in the annotations of kernels that have no others.
pub(crate) fn faults(kernels: &[Kernel]) -> Vec<Located<Error>> {
    let mut faults = Vec::new();
    if kernels.iter().any(is_annotated) {
        for kernel in kernels {
            let reserved = SchemaBuilder::check_symbol(&kernel.name).err();
            faults.extend(reserved.map(|error| Located::new(error.into(), kernel.span.clone())));
        }
        Events::of(kernels, &mut faults);
    }
    faults
}

impl Annotation {
    fn check_arguments(&self, kernel: &Kernel) -> Result<(), Error> {
        let Annotation { intrinsic, name, operands, result } = self;
        let has_payload = !matches!(intrinsic, Intrinsic::Pop | Intrinsic::Copy);
        let counts = intrinsic.required()..=intrinsic.required() + usize::from(has_payload);
        let wanted = match intrinsic {
            Intrinsic::Copy => {
                operands.first().and_then(|of| of.var()).map(|of| kernel.type_of(of))
            }
            _ => Some(Scalar::U32.into()),
        };
        let fits = counts.contains(&operands.len())
            && name.is_some() == intrinsic.kind().is_some()
            && result.is_some() == intrinsic.has_result()
            && result.is_none_or(|result| Some(kernel.type_of(result)) == wanted);
        if fits {
            Ok(())
        } else {
            Err(Error::Intrinsic { what: intrinsic.name(), takes: intrinsic.takes() })
        }
    }

    fn payload_type(&self, kernel: &Kernel) -> Result<Option<PayloadType>, Error> {
        let Some(ty) = self.payload().map(|payload| kernel.type_of(payload)) else {
            return Ok(None);
        };
        let name = ty.scalar().map(|ty| if ty == Scalar::Bool { Scalar::U8 } else { ty }.name());
        let known = PayloadType::ALL
            .iter()
            .find(|known| Some(known.name()) == name && known.is_supported());
        known
            .map(|known| Some(*known))
            .ok_or(iket::Error::PayloadType { found: ty.to_string() }.into())
    }
}

impl<'a> Events<'a> {
    pub fn of(kernels: &'a [Kernel], faults: &mut Vec<Located<Error>>) -> Events<'a> {
        let (mut builder, mut places) = (SchemaBuilder::default(), FxHashMap::default());
        let mut is_full = false;
        for kernel in kernels {
            each_annotation(kernel, &mut |annotation, statement| {
                let mut declare = || {
                    annotation.check_arguments(kernel)?;
                    let payload = annotation.payload_type(kernel)?;
                    if let Some((name, kind)) =
                        annotation.name.as_deref().zip(annotation.intrinsic.kind())
                    {
                        let place = builder.declare(name, kind, payload)?;
                        places.entry(name).or_insert((place, statement));
                    }
                    Ok::<_, Error>(())
                };
                let Err(error) = declare() else { return };
                let earlier = match &error {
                    Error::Iket(iket::Error::TooManyEvents { .. })
                        if std::mem::replace(&mut is_full, true) =>
                    {
                        return;
                    }
                    Error::Iket(
                        iket::Error::Schema { name, .. }
                        | iket::Error::RangeId { other: Some(name), .. },
                    ) => places.get(&**name).map(|(_, first)| *first),
                    _ => None,
                };
                faults.push(located(error, statement, earlier));
            });
        }
        let mut events = Events { schema: builder.finish(), places, tokens: Vec::new() };
        for kernel in if faults.is_empty() { kernels } else { &[] } {
            let tokens = Tokens::of(kernel, &|start| events.place(start), faults);
            each_annotation(kernel, &mut |end, statement| {
                let payload = end.payload_type(kernel).ok().flatten();
                let mut ranges =
                    tokens.ended_by(end).iter().map(|place| &events.schema.events()[*place]);
                if let Some(Declaration { name, payload: start, .. }) =
                    ranges.find(|range| range.payload != payload)
                {
                    let error =
                        iket::Error::Ends { name: name.clone(), start: *start, end: payload };
                    faults.push(located(error.into(), statement, Some(events.places[&**name].1)));
                }
            });
            events.tokens.push(tokens);
        }
        events
    }

    fn place(&self, annotation: &Annotation) -> Option<usize> {
        Some(self.places.get(annotation.name.as_deref()?)?.0)
    }

    /// The event that an annotation names.
    pub fn named(&self, annotation: &Annotation) -> Option<&Declaration> {
        self.place(annotation).map(|place| &self.schema.events()[place])
    }
}

fn located(error: Error, at: &Statement, earlier: Option<&Statement>) -> Located<Error> {
    let error = Located::new(error, at.span.clone());
    match earlier.and_then(|first| first.span.clone()) {
        Some(span) => error.with_note(span, "first used here"),
        None => error,
    }
}
