//! Decimals, which a record may hold as text so that they keep every digit.

use std::borrow::Cow;

use serde_json::Value;

use super::shape::{Kind, Shape, Shapes};
use super::{Problem, Schema, fitting_branch};
use crate::excerpt;
use crate::json::pointer_step;
use crate::spelling::plain_decimal;

impl Schema {
    /// Returns `value` with each decimal that is held as text converted to the nearest double.
    pub(crate) fn with_decimals_as_numbers<'a>(&self, value: &'a Value) -> Cow<'a, Value> {
        let mut converted = Cow::Borrowed(value);
        for (path, text) in self.decimal_texts(value) {
            if let Some(number) = plain_decimal(text).and_then(|_| text.parse::<f64>().ok())
                && let Some(place) = converted.to_mut().pointer_mut(&path)
            {
                *place = number.into();
            }
        }
        converted
    }

    /// Reports the decimals whose text is not a number or breaks the schema's bounds. Returns `None` if there are none.
    pub(crate) fn decimal_problems(&self, value: &Value) -> Option<Vec<Problem>> {
        let texts = self.decimal_texts(value);
        if texts.is_empty() {
            return None;
        }
        let mut problems = self.problems(&self.with_decimals_as_numbers(value));
        for (path, text) in texts.into_iter().filter(|(_, text)| plain_decimal(text).is_none()) {
            let reason =
                format!("{:?} is not a number; write digits with a decimal point, such as 1299.50", excerpt(text, 120));
            problems.push(Problem { path, reason });
        }
        Some(problems).filter(|problems| !problems.is_empty())
    }

    /// Each string that stands where the schema has a decimal, with its path.
    fn decimal_texts<'a>(&self, value: &'a Value) -> Vec<(String, &'a str)> {
        let mut texts = Vec::new();
        if self.has_decimals {
            collect(&self.shapes, &self.shapes.root, value, "", &mut texts);
        }
        texts
    }
}

fn collect<'a>(shapes: &Shapes, shape: &Shape, value: &'a Value, path: &str, texts: &mut Vec<(String, &'a str)>) {
    match (shapes.kind(shape), value) {
        (_, Value::String(text)) if shapes.is_decimal(shape) => texts.push((path.to_owned(), text)),
        (Kind::Union(branches), Value::Array(_) | Value::Object(_)) => {
            if let Some(branch) = fitting_branch(shapes, branches, value) {
                collect(shapes, branch, value, path, texts);
            }
        }
        (Kind::List(item), Value::Array(items)) => {
            for (index, value) in items.iter().enumerate() {
                collect(shapes, item, value, &format!("{path}/{index}"), texts);
            }
        }
        (Kind::Tuple(positions), Value::Array(items)) => {
            for (index, (position, value)) in positions.iter().zip(items).enumerate() {
                collect(shapes, position, value, &format!("{path}/{index}"), texts);
            }
        }
        (kind, Value::Object(members)) => {
            for (key, value) in members {
                if let Some(member) = kind.member(key) {
                    collect(shapes, member, value, &format!("{path}{}", pointer_step(key)), texts);
                }
            }
        }
        _ => {}
    }
}
