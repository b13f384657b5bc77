//! The field that tells a union's records apart. Pydantic gives it a default, which makes it optional in JSON Schema.

use super::shape::{Kind, Record, Shape, Shapes};

/// Marks each union's tag in all of its records, and makes it required there.
pub(super) fn mark(shapes: &mut Shapes) {
    // Marking changes no kind, so a record is known by its address between the two passes.
    let mut tags: Vec<(*const Record, String)> = Vec::new();
    shapes.any(|_, shape| {
        if matches!(shape.kind, Kind::Union(_)) {
            let records = shapes.alternatives(shape).into_iter().filter_map(|kind| match kind {
                Kind::Record(record) => Some(record),
                _ => None,
            });
            let records: Vec<&Record> = records.collect();
            if let Some(name) = shape.discriminator.as_deref().or_else(|| shared_constant(shapes, &records)) {
                tags.extend(records.iter().map(|record| (std::ptr::from_ref(*record), name.to_owned())));
            }
        }
        false
    });
    tags.sort_unstable();

    let definitions = shapes.definitions.iter_mut().map(|(_, shape)| shape);
    let mut open: Vec<&mut Shape> = definitions.chain([&mut shapes.root]).filter(|_| !tags.is_empty()).collect();
    while let Some(shape) = open.pop() {
        match &mut shape.kind {
            Kind::Record(record) => {
                let address = std::ptr::from_ref(&*record);
                for field in &mut record.fields {
                    field.is_tag = tags.binary_search(&(address, field.name.clone())).is_ok();
                    field.required |= field.is_tag;
                    open.push(&mut field.shape);
                }
            }
            Kind::List(inner) | Kind::Map(inner) => open.push(inner),
            Kind::Tuple(inner) | Kind::Union(inner) => open.extend(inner),
            _ => {}
        }
    }
}

/// Finds a field that has fixed values in each of the records, with no value common to all of them.
fn shared_constant<'a>(shapes: &Shapes, records: &[&'a Record]) -> Option<&'a str> {
    let is_tag = |name: &&str| {
        let constant = |record: &&Record| match shapes.kind(&record.field(name)?.shape) {
            Kind::Enum(values) => Some(values.clone()),
            _ => None,
        };
        let constants: Option<Vec<_>> = records.iter().map(constant).collect();
        constants.is_some_and(|sets| !sets[0].iter().any(|value| sets.iter().all(|set| set.contains(value))))
    };
    records.first()?.fields.iter().map(|field| field.name.as_str()).find(is_tag)
}
