//! Looking into answers: their lists, and the values of those lists' items.

use serde_json::Value;

use crate::schema::shape::{Kind, Shape, Shapes};

/// The keys that lead from the record to one of its members.
pub(crate) type Path = Vec<String>;

/// The lists in `output`, other than those inside a list's items. A tuple is one value, and no list.
pub(super) fn lists<'v>(shapes: &Shapes, output: &'v Value) -> Vec<(Path, &'v [Value])> {
    fn collect<'v>(shapes: &Shapes, shape: Option<&Shape>, value: &'v Value, path: Path) -> Vec<(Path, &'v [Value])> {
        let kind = shape.and_then(|shape| shapes.sole(shape)).map_or(&Kind::Any, |shape| &shape.kind);
        let mut found = Vec::new();
        match value {
            Value::Array(items) if !matches!(kind, Kind::Tuple(_)) => found.push((path, items.as_slice())),
            Value::Object(members) => {
                for (key, member) in members {
                    let path = [path.as_slice(), std::slice::from_ref(key)].concat();
                    found.extend(collect(shapes, kind.member(key), member, path));
                }
            }
            _ => {}
        }
        found
    }
    collect(shapes, Some(&shapes.root), output, Path::new())
}

/// The keys of `path` that are data from the document, as a map's are, and no field's name.
pub(super) fn data_keys<'p>(shapes: &Shapes, path: &'p [String]) -> Vec<&'p String> {
    path.iter().filter(|key| !shapes.has_field(key)).collect()
}

/// The list at `path`, which is empty if `output` has none there.
pub(super) fn list_at<'v>(output: &'v Value, path: &[String]) -> &'v [Value] {
    items(path.iter().fold(output, |value, key| &value[key]))
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An item's members at any depth of objects: its own values, and its lists.
pub(super) fn members(item: &Value) -> Vec<&Value> {
    match item {
        Value::Object(keys) => keys.values().flat_map(members).collect(),
        other => vec![other],
    }
}

/// What an item says outside its lists.
pub(super) fn own_values(item: &Value) -> Vec<&Value> {
    members(item).into_iter().filter(|member| !member.is_array() && !is_blank(member)).collect()
}

/// Whether the item has a list of its own, as an account has transactions. Such an item can be of any length.
pub(super) fn is_group(item: &Value) -> bool {
    members(item).into_iter().any(Value::is_array)
}

/// The values by which an item can be found in the text, the longest and so the most telling first.
pub(super) fn marks(item: &Value) -> Vec<&Value> {
    let mut marks = own_values(item);
    if marks.is_empty() {
        marks = members(item).into_iter().flat_map(items).flat_map(own_values).collect();
    }
    marks.sort_by_cached_key(|mark| std::cmp::Reverse(mark.to_string().len()));
    marks
}

pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || *value == ""
}

/// Equality for which `2` and `2.0` are one number.
pub(super) fn is_same(one: &Value, other: &Value) -> bool {
    one == other || ((one.is_f64() != other.is_f64()) && one.as_f64().is_some_and(|one| Some(one) == other.as_f64()))
}
