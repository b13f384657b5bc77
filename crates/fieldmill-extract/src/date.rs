//! Dates as a page writes them. Where a model can be asked instead, all the text around one must be accounted for.

use std::sync::LazyLock;

use fieldmill_core::spelling::{AsciiDigits, Form, Locale, WrittenDate, date_words, find_dates};
use jiff::Timestamp;
use jiff::civil::Date;
use regex::Regex;

use crate::convert::Converter;
use crate::vocabulary::Wanted;

static TIME_OF_DAY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"T?[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?i-u: ?[ap]\.?m\.?)?(?: ?(?:Z|[A-Z]{3,4}))?(?: ?[-+][0-9]{2}:?(?:[0-9]{2})?)?")
        .expect("the pattern is valid")
});

impl Converter<'_> {
    pub fn date(&self, text: &str, format: Option<&str>, field: &Wanted<'_>) -> Option<String> {
        let text = &*AsciiDigits::new(text).text;
        let is_all = |found: &WrittenDate| text.len() == 8 && found.range.len() == 8;
        let found = find_dates(text).into_iter().find(|found| found.form != Form::Compact || is_all(found))?;
        let date = match found.form {
            Form::Whole => found.in_locale(self.locale.as_deref())?,
            Form::Compact => text.parse::<Date>().ok().filter(|date| (1900..2100).contains(&date.year()))?,
            Form::InRange => return None,
        };
        if !self.may_guess && !self.says_only_the_date(text, &found, field) {
            return None;
        }
        match format {
            Some("date-time") => instant(text),
            None if field.name != "date" && found.form == Form::Whole && text.parse::<Date>().ok() == Some(date) => {
                Some(text.to_owned())
            }
            _ => Some(date.to_string()),
        }
    }

    /// Around the date may stand a time of day, a weekday, a little word such as "on", and the field's own label.
    fn says_only_the_date(&self, text: &str, found: &WrittenDate, field: &Wanted<'_>) -> bool {
        let rest = format!("{} {}", &text[..found.range.start], &text[found.range.end..]);
        let rest = TIME_OF_DAY.replace(&rest, " ");
        let is_known = |word: String| {
            word.chars().count() <= 2 && word.is_ascii()
                || self
                    .locale
                    .as_deref()
                    .into_iter()
                    .chain([Locale::english()])
                    .any(|locale| locale.is_date_word(&word))
                || field.is_labelled(&word)
        };
        !rest.contains(char::is_numeric) && date_words(&rest).all(is_known)
    }
}

/// An instant as RFC 3339 writes it. A text with no offset is none.
fn instant(text: &str) -> Option<String> {
    let offset = jiff::fmt::temporal::Pieces::parse(text).ok()?.to_numeric_offset();
    let instant = text.parse::<Timestamp>().ok()?;
    let is_canonical = text.contains('T')
        && text.len() >= 20
        && text.as_bytes()[16] == b':'
        && (text.ends_with('Z') || text.as_bytes()[text.len() - 3] == b':');
    if is_canonical {
        return Some(text.to_owned());
    }
    Some(instant.display_with_offset(offset.unwrap_or(jiff::tz::Offset::UTC)).to_string())
}
