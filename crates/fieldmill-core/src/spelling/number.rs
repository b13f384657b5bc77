//! Numbers in running text, with every reading that they have.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("[0-9]{1,3}(?:[ \u{a0}\u{202f}\u{2009}][0-9]{3}(?-u:\\b))+(?:[.,][0-9]+)?|[0-9]+(?:[.,'’][0-9]+)*")
        .expect("the pattern is valid")
});

/// Each reading is plain digits with no sign and no needless zero, such as `1299.5`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrittenNumber {
    pub range: Range<usize>,
    pub with_decimal_point: Option<String>,
    pub with_decimal_comma: Option<String>,
}

pub fn find_numbers(text: &str) -> impl Iterator<Item = WrittenNumber> {
    NUMBER.find_iter(text).map(|found| WrittenNumber {
        range: found.range(),
        with_decimal_point: read(found.as_str(), '.'),
        with_decimal_comma: read(found.as_str(), ','),
    })
}

fn read(written: &str, decimal_mark: char) -> Option<String> {
    let (whole, fraction) = written.split_once(decimal_mark).unwrap_or((written, ""));
    let groups: Vec<&str> = whole.split(|c: char| !c.is_ascii_digit()).collect();
    let is_grouped_well = match groups[..] {
        // India groups by twos before the last three.
        [first, ref middle @ .., last] => {
            first.len() <= 3
                && !first.starts_with('0')
                && last.len() == 3
                && [2, 3].iter().any(|size| middle.iter().all(|group| group.len() == *size))
        }
        _ => true,
    };
    if !is_grouped_well || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let whole = groups.concat();
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    Some(match fraction.trim_end_matches('0') {
        "" => whole.to_owned(),
        fraction => format!("{whole}.{fraction}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_only_the_readings_that_its_grouping_allows() {
        for (text, point, comma) in [
            ("1.299,00 €", None, Some("1299")),
            ("$1,299.50", Some("1299.5"), None),
            ("1,299", Some("1299"), Some("1.299")),
            ("0,125", None, Some("0.125")),
            ("12 345,60", None, Some("12345.6")),
            ("1'200", Some("1200"), Some("1200")),
            ("1,23,456", Some("123456"), None),
            ("1.2.3", None, None),
            ("007", Some("7"), Some("7")),
        ] {
            let found = find_numbers(text).next().unwrap();
            assert_eq!((found.with_decimal_point.as_deref(), found.with_decimal_comma.as_deref()), (point, comma));
        }
    }
}
