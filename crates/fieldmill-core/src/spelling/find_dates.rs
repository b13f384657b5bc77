//! Finding the dates in running text. A date is two or three groups of digits, with the right things between them.

use std::ops::Range;

use super::date::{DateParts, Form, WrittenDate, Year};
use super::date_words;
use super::locale::{FirstPart, Months};

/// The text between two of a date's numbers is no longer than this. Thai takes three bytes for each letter.
const MAX_GAP_BYTES: usize = 60;
/// Beside a month's name stand only short words, such as "de", "of" and an ordinal's ending.
const MAX_FILLER_CHARS: usize = 3;
/// The word between a range's ends is one such as "to", "bis" or "through".
const MAX_JOINT_CHARS: usize = 7;
const DASHES: [char; 8] = ['-', '–', '—', '~', '～', '〜', '&', '至'];

/// A group of digits, and the text between it and the group before.
struct Group<'a> {
    digits: &'a str,
    range: Range<usize>,
    before: &'a str,
}

impl Group<'_> {
    fn small(&self) -> Option<i8> {
        self.digits.parse().ok().filter(|_| self.digits.len() <= 2)
    }

    fn full_year(&self) -> Option<Year> {
        Some(Year::Full(self.digits.parse().ok().filter(|year| self.digits.len() == 4 && (1000..3000).contains(year))?))
    }

    fn year(&self) -> Option<Year> {
        self.full_year()
            .or_else(|| Some(Year::LastTwoDigits(self.digits.parse().ok().filter(|_| self.digits.len() == 2)?)))
    }
}

/// Finds the dates in `text`, in order. `text` must have [ASCII digits](super::AsciiDigits).
pub fn find_dates(text: &str) -> Vec<WrittenDate> {
    let groups = groups(text);
    let mut dates = Vec::new();
    // The groups from `free` on are not yet part of any date.
    let mut free = 0;
    let mut next = 0;
    while let Some(group) = groups.get(next) {
        let rest = &groups[next..];
        let found = (in_numbers(rest, text).map(|date| (date, 3)))
            .or_else(|| around_name(rest, text).map(|date| (date, 2)))
            .or_else(|| after_name(rest));
        let Some((mut date, count)) = found else {
            dates.extend(compact(group));
            next += 1;
            continue;
        };
        if let Some(start) = range_start(&groups[free..=next], &date) {
            date.form = Form::InRange;
            dates.push(start);
        }
        let second = if count == 3 { range_end(rest, &date) } else { None };
        if second.is_some() {
            date.form = Form::InRange;
        }
        dates.push(date);
        dates.extend(second);
        next += count;
        free = next;
    }
    dates
}

fn groups(text: &str) -> Vec<Group<'_>> {
    let mut groups = Vec::new();
    let mut at = 0;
    while let Some(offset) = text.as_bytes()[at..].iter().position(u8::is_ascii_digit) {
        let start = at + offset;
        let end = start + text.as_bytes()[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        groups.push(Group { digits: &text[start..end], range: start..end, before: &text[at..start] });
        at = end;
    }
    groups
}

type Reading = (FirstPart, Option<Year>, Option<i8>, Option<i8>);

/// Each reading is an order, a year, a month and a day. Returns `None` if none of them is a day of any calendar.
fn written(range: Range<usize>, form: Form, readings: impl IntoIterator<Item = Reading>) -> Option<WrittenDate> {
    let possible = |(order, year, month, day): Reading| {
        let parts = DateParts { year: year?, month: month?, day: day? };
        ((1..=12).contains(&parts.month) && (1..=31).contains(&parts.day)).then_some((order, parts))
    };
    let readings: Vec<_> = readings.into_iter().filter_map(possible).collect();
    (!readings.is_empty()).then_some(WrittenDate { range, form, readings, month_name: None })
}

/// A date whose month is named. It has a reading for each month that the name stands for in some language.
fn named(range: Range<usize>, order: FirstPart, year: Year, name: String, day: &Group<'_>) -> Option<WrittenDate> {
    let readings = Months::all().named(&name).iter().map(|month| (order, Some(year), Some(*month), day.small()));
    Some(WrittenDate { month_name: Some(name.clone()), ..written(range, Form::Whole, readings)? })
}

/// The one mark between two of a date's numbers.
fn mark(gap: &str) -> Option<char> {
    match gap.trim_matches([' ', '\u{a0}', '\u{200e}', '\u{200f}']) {
        "" => (gap == " ").then_some(' '),
        "-" | "‐" | "‑" => Some('-'),
        "/" => Some('/'),
        "." => Some('.'),
        _ => None,
    }
}

/// Reads a date such as `2027-03-04`, `4.3.27`, `2027年3月4日` or `4 tháng 3 năm 2027`.
fn in_numbers(groups: &[Group<'_>], text: &str) -> Option<WrittenDate> {
    let [first, second, third, ..] = groups else { return None };
    let range = first.range.start..third.range.end;
    let middle = Some(second.small()?);
    let year_first = |year| (FirstPart::Year, year, middle, third.small());
    let day_first = (FirstPart::Day, third.year(), middle, first.small());
    let era_year = first.digits.parse().ok().filter(|_| first.digits.len() < 4).map(Year::OfEra);
    let Some(between) = mark(second.before).filter(|between| mark(third.before) == Some(*between)) else {
        let sole_word = |gap: &str| {
            let mut words = date_words(Some(gap).filter(|gap| !gap.is_ascii() && gap.len() <= MAX_GAP_BYTES)?);
            words.next().filter(|word| words.next().is_none() && word.chars().count() <= MAX_JOINT_CHARS)
        };
        let is_marker = |gap: &str| sole_word(gap).is_some_and(|word| Months::all().markers.contains(&word));
        if sole_word(second.before).is_some() && is_marker(third.before) {
            // The word for "day" follows as those for "year" and "month" do.
            let last = text[range.end..].chars().next().filter(|c| super::is_unspaced(*c) && c.is_alphabetic());
            // A short year that follows a word, as in "令和10年", is counted in the era of that name.
            let follows_era = era_year.is_some() && first.before.ends_with(super::is_unspaced);
            let readings = [year_first(first.year().filter(|_| !follows_era)), year_first(era_year)];
            return written(range.start..range.end + last.map_or(0, char::len_utf8), Form::Whole, readings);
        }
        return (is_marker(second.before) && third.full_year().is_some())
            .then(|| written(range, Form::Whole, [day_first]))?;
    };
    // A longer chain of numbers is an address, a version or a code.
    let goes_on = groups.get(3).is_some_and(|next| next.before == third.before && between != '-' && between != ' ');
    let goes_on = goes_on || (first.before == second.before && between == '.');
    if (goes_on && first.full_year().or(third.full_year()).is_none()) || (between == ' ' && third.full_year().is_none())
    {
        return None;
    }
    let is_after_letter = first.before.ends_with(|c: char| c.is_ascii_alphabetic());
    if first.digits.len() == 3 || (is_after_letter && first.small().is_some() && third.full_year().is_none()) {
        return written(range, Form::Whole, [year_first(era_year)]);
    }
    // Few who write dates with dots put the month first.
    let may_start_with_month = between != '.' || (middle > Some(12) && third.full_year().is_some());
    let month_first = (FirstPart::Month, third.year().filter(|_| may_start_with_month), first.small(), middle);
    written(range, Form::Whole, [day_first, month_first, year_first(first.year())])
}

/// The month that the words name, and the words before and after its name. A name may have two words.
fn month_among(words: &[String]) -> Option<(&[String], String, &[String])> {
    let places = [2, 1].into_iter().flat_map(|count| (count..=words.len()).map(move |end| end - count..end));
    let is_name = |place: &Range<usize>| {
        // Two short words that only happen to spell the start of a month's name do not count.
        (place.len() == 1 || !words[place.start].is_ascii())
            && !Months::all().named(&words[place.clone()].concat()).is_empty()
    };
    let longest = places.filter(is_name).rev().max_by_key(|place| words[place.clone()].concat().len())?;
    Some((&words[..longest.start], words[longest.clone()].concat(), &words[longest.end..]))
}

fn are_fillers(words: &[String]) -> bool {
    words.len() <= 3 && words.iter().all(|word| word.chars().count() <= MAX_FILLER_CHARS)
}

/// The words of a gap that may lie inside a date.
fn gap_words(gap: &str) -> Option<Vec<String>> {
    let parts_cells = gap.len() > MAX_GAP_BYTES || gap.contains([':', ';', '|', '(', ')', '"', '=']);
    (!parts_cells).then(|| date_words(gap).collect())
}

/// Reads a date such as `4 March 2027`, `04MAR27` or `2027. március 4.`
fn around_name(groups: &[Group<'_>], text: &str) -> Option<WrittenDate> {
    let [first, second, ..] = groups else { return None };
    // Two digits after a spaced name may be an hour, or the day at a range's other end.
    let is_short_year = || {
        let rest = &text[second.range.end..];
        !second.before.contains([' ', '\t', '\n'])
            || (!second.before.contains(DASHES) && (rest.is_empty() || rest.starts_with(['\t', '\n', ','])))
    };
    let (order, year, day) = match (first.full_year(), first.small(), second.year()) {
        (Some(year), ..) if second.small().is_some() => (FirstPart::Year, year, second),
        (_, Some(_), Some(year)) if second.full_year().is_some() || is_short_year() => (FirstPart::Day, year, first),
        _ => return None,
    };
    // In "2026, March 4, 2027" the name belongs to the date that follows.
    if order == FirstPart::Year && after_name(&groups[1..]).is_some() {
        return None;
    }
    let words = gap_words(second.before)?;
    let (leading, name, trailing) = month_among(&words)?;
    if !are_fillers(leading) || !are_fillers(trailing) {
        return None;
    }
    named(first.range.start..second.range.end, order, year, name, day)
}

/// The month that is named just before a group, and the byte at which its name starts.
fn name_before(group: &Group<'_>) -> Option<(usize, String)> {
    let head = group.before.trim_end_matches([' ', '\u{a0}', '\n', '-', '/', '.']);
    let head = head.strip_suffix(" the").unwrap_or(head);
    let word = &head[head.trim_end_matches(char::is_alphabetic).len()..];
    let name = date_words(word).next().filter(|name| !Months::all().named(name).is_empty())?;
    Some((group.range.start - group.before.len() + head.len() - word.len(), name))
}

/// Reads `March 4th, 2027`, `Mar 4 10:30:00 2027`, or the first day of `March 3–5, 2027`. Also returns how many groups
/// the date takes.
fn after_name(groups: &[Group<'_>]) -> Option<(WrittenDate, usize)> {
    let day = groups.first().filter(|day| day.small().is_some())?;
    let count = match groups {
        [_, _, minute, second, ..] if minute.before == ":" && second.before == ":" => 5,
        [_, last, ..] if last.small().is_some() && is_joint(last.before) => 3,
        _ => 2,
    };
    let year = groups.get(count - 1)?;
    let full_year = year.full_year()?;
    gap_words(year.before).filter(|words| words.len() <= 1 && are_fillers(words))?;
    let (start, name) = name_before(day)?;
    Some((named(start..year.range.end, FirstPart::Month, full_year, name, day)?, count))
}

/// Whether a gap joins the two ends of a range: a dash or one word, perhaps after an ordinal's ending.
fn is_joint(gap: &str) -> bool {
    let Some(words) = gap_words(gap).filter(|_| !gap.contains(['\n', '\t'])) else { return false };
    let is_short = |word: &String| word.chars().count() <= MAX_JOINT_CHARS && Months::all().named(word).is_empty();
    match words.split_last() {
        _ if gap.contains(DASHES) => words.len() <= 1 && are_fillers(&words) && words.iter().all(is_short),
        Some((last, ending)) => is_short(last) && ending.len() <= 1 && are_fillers(ending),
        None => false,
    }
}

/// A range may run over the turn of the year.
fn year_of_other_end(whole: DateParts, month: i8, is_start: bool) -> Year {
    match whole.year {
        Year::Full(year) if is_start && month > whole.month => Year::Full(year - 1),
        Year::Full(year) if !is_start && month < whole.month => Year::Full(year + 1),
        year => year,
    }
}

/// The other end of a range, with what it leaves out taken from `whole`. `months` is empty if it names none.
fn other_end(range: Range<usize>, whole: &WrittenDate, months: &[i8], day: &Group<'_>) -> Option<WrittenDate> {
    let is_start = range.start < whole.range.start;
    let mut readings = Vec::new();
    for (order, parts) in &whole.readings {
        for month in if months.is_empty() { std::slice::from_ref(&parts.month) } else { months } {
            readings.push((*order, Some(year_of_other_end(*parts, *month, is_start)), Some(*month), day.small()));
        }
    }
    written(range, Form::InRange, readings)
}

/// The first day of `3–5 March 2027`, `3 March to 5 April 2027`, `March 3 – April 5, 2027` or `03.03.–05.04.2027`.
/// `groups` ends with the first group of `whole`.
fn range_start(groups: &[Group<'_>], whole: &WrittenDate) -> Option<WrittenDate> {
    let [earlier @ .., last, own] = groups else { return None };
    last.small().filter(|_| own.before.len() <= MAX_GAP_BYTES)?;
    let gap = &own.before[..own.before.len() - (own.range.start - whole.range.start)];
    let until_end = |start: usize| start..whole.range.end;
    if whole.range.start < own.range.start {
        let (start, name) = name_before(last).filter(|_| is_joint(gap))?;
        return other_end(until_end(start), whole, Months::all().named(&name), last);
    }
    let words = gap_words(gap)?;
    if let Some((leading, name, trailing)) = month_among(&words) {
        let is_joined = are_fillers(leading) && (trailing.len() == 1 || (trailing.is_empty() && gap.contains(DASHES)));
        return is_joined.then(|| other_end(until_end(last.range.start), whole, Months::all().named(&name), last))?;
    }
    match earlier.last().filter(|_| mark(last.before).is_some_and(|mark| mark != ' ')) {
        _ if !is_joint(gap) => None,
        Some(first) => {
            let reading = |(order, parts): &(FirstPart, DateParts)| {
                let (month, day) = if *order == FirstPart::Day { (last, first) } else { (first, last) };
                (*order, month.small().map(|month| year_of_other_end(*parts, month, true)), month.small(), day.small())
            };
            written(until_end(first.range.start), Form::InRange, whole.readings.iter().map(reading))
        }
        // After a word, as in "page 2 of 4 March 2027", only an earlier day of the month can start a range.
        None if last.before.ends_with(':')
            || whole.readings.iter().all(|(_, parts)| last.small() >= Some(parts.day)) =>
        {
            None
        }
        None if !gap.contains(DASHES) && whole.month_name.is_none() && !gap.starts_with('.') => None,
        None => other_end(until_end(last.range.start), whole, &[], last),
    }
}

/// The last day of `March 3–5, 2027`, of `2027年3月3日～5日` or of `2027年3月3日～4月5日`.
fn range_end(groups: &[Group<'_>], whole: &WrittenDate) -> Option<WrittenDate> {
    if whole.month_name.is_some() {
        return other_end(whole.range.clone(), whole, &[], &groups[1]);
    }
    let next = groups
        .get(3)
        .filter(|next| mark(groups[1].before).is_none() && next.before.contains(DASHES) && is_joint(next.before))?;
    match groups.get(4).filter(|day| day.before == groups[2].before) {
        Some(day) => other_end(whole.range.start..day.range.end, whole, &[next.small()?], day),
        None => other_end(whole.range.start..next.range.end, whole, &[], next),
    }
}

/// Reads `20270304` (also with a time of day after it), `04032027` or `270304`.
fn compact(group: &Group<'_>) -> Option<WrittenDate> {
    let part = |range: Range<usize>| Group { digits: &group.digits[range], range: 0..0, before: "" };
    let year_first = |digits: usize| {
        (
            FirstPart::Year,
            part(0..digits).year(),
            part(digits..digits + 2).small(),
            part(digits + 2..digits + 4).small(),
        )
    };
    let year_last = |end: usize| {
        let year = part(4..end).year();
        let first = part(0..2).small();
        let second = part(2..4).small();
        [(FirstPart::Day, year, second, first), (FirstPart::Month, year, first, second)]
    };
    let mut readings = match group.digits.len() {
        6 => vec![year_first(2)],
        8 | 12 | 14 => vec![year_first(4)],
        _ => return None,
    };
    if group.digits.len() <= 8 {
        readings.extend(year_last(group.digits.len()));
    }
    written(group.range.clone(), Form::Compact, readings)
}
