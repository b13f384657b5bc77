//! Finding a table's header, which may stand below a title, take two rows or be missing.

use fieldmill_core::spelling::find_dates;

use super::columns::is_named;
use super::{Columns, InputOptions};

/// A title or notes may stand in this many rows above the header.
pub(super) const HEAD_ROWS: usize = 20;
/// A column whose first cell has this many words, like those below it, has no name.
const SENTENCE_WORDS: usize = 4;
/// No real word is this long and has only hexadecimal digits.
const KEY_BYTES: usize = 8;

pub(super) struct Header {
    /// The columns' names. A column with no name has an empty string.
    pub names: Vec<String>,
    /// The index of the first row below it.
    pub end: usize,
}

/// The first row that names a wanted column, or else the first of the widest.
pub(super) fn likeliest_row(rows: &[Vec<String>], columns: &Columns) -> Option<usize> {
    let widest = rows.iter().map(|row| filled(row)).max().filter(|widest| *widest > 0)?;
    // Below a row as wide as its own, a cell that reads `ID` is a value: Idaho, or Indonesian.
    let is_header = |(index, row): (usize, &Vec<String>)| {
        let is_widest_yet = widest == 1 || rows[..index].iter().all(|above| filled(above) < filled(row));
        columns.is_surely_header(row) || (columns.is_header(row) && is_widest_yet)
    };
    rows.iter().enumerate().position(is_header).or_else(|| first_wide_row(rows))
}

/// The first row that is more than half as full as the fullest, unless it only labels a fact about the table below it.
fn first_wide_row(rows: &[Vec<String>]) -> Option<usize> {
    let widest = rows.iter().map(|row| filled(row)).max()?;
    let first = rows.iter().position(|row| filled(row) * 2 > widest)?;
    // Whether most rows below this one reach further than all those above it. The last row has none to show it.
    let widens = |at: usize| {
        let above = rows[..at].iter().map(|row| width(row)).max().unwrap_or(0);
        let below = &rows[at + 1..];
        2 * below.iter().filter(|row| width(row) > above).count() > below.len() || (below.is_empty() && above < 2)
    };
    // A record with notes beside it is no header, and the records above it are no title.
    let above: Vec<&Vec<String>> = rows[..first].iter().filter(|row| filled(row) > 0).collect();
    if above.len() > 1
        && above.iter().all(|row| width(row) == width(above[0]))
        && !widens(first)
        && !heads_values(rows, first)
    {
        return first_wide_row(&rows[..first]);
    }
    let is_fuller = |at: &usize| rows[first..*at].iter().all(|row| filled(row) < filled(&rows[*at]));
    Some((first + 1..rows.len()).filter(is_fuller).find(|at| widens(*at) && heads_values(rows, *at)).unwrap_or(first))
}

/// Whether a row has no values, and stands over a column of them.
fn heads_values(rows: &[Vec<String>], at: usize) -> bool {
    let own = &rows[at];
    let names_values = |column: usize| !cell(own, column).is_empty() && is_column_of_values(&rows[at + 1..], column);
    !own.iter().any(|cell| is_value(cell)) && (0..own.len()).any(names_values)
}

impl Header {
    /// `rows` are the table's first, and `at` is the [likeliest](likeliest_row) of them.
    pub fn find(rows: &[Vec<String>], at: usize, options: &InputOptions) -> Result<Self, String> {
        let own = &rows[at];
        let below = &rows[at + 1..];
        let has_groups_above = rows[..at].last().is_some_and(|above| match groups(above, own).count() {
            0 => false,
            1 => needs_groups(above, own) || options.header_rows == Some(2),
            count => needs_groups(above, own) || options.header_rows == Some(2) || count == filled(above),
        });
        let two_rows = |end: usize| Self { names: joined(&rows[end - 2], &rows[end - 1], &options.columns), end };
        match options.header_rows {
            Some(0) => {
                let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
                let first = rows.iter().position(|row| !row.first().is_some_and(|cell| cell.starts_with("sep=")));
                return Ok(Self {
                    names: (1..=columns).map(|number| format!("column {number}")).collect(),
                    end: first.unwrap_or(0),
                });
            }
            Some(1) => return Ok(Self { names: own.clone(), end: at + 1 }),
            _ if has_groups_above => return Ok(two_rows(at + 1)),
            Some(_) if below.is_empty() => return Err("the table has no second row for its header".into()),
            Some(_) => return Ok(two_rows(at + 2)),
            None => {}
        }
        if let Some((next, rest)) = below.split_first().filter(|(next, _)| !next.iter().any(|cell| is_value(cell))) {
            let names_values = |column: usize| !cell(next, column).is_empty() && is_column_of_values(rest, column);
            let has_groups = groups(own, next).next().is_some();
            if groups(own, next).any(names_values) || (has_groups && is_all_subdivisions(own, next)) {
                return Ok(two_rows(at + 2));
            }
            let may_be_units = (0..next.len()).filter(|column| names_values(*column)).count() > 1;
            if may_be_units || (has_groups && needs_groups(own, next)) {
                return Err(
                    "cannot tell whether the row below the header is part of it: give --header-rows 1 or 2, or remove a title".into()
                );
            }
        }
        let is_named_by_user = options.columns.is_header(own)
            || options.columns.keep.iter().any(|name| own.iter().any(|cell| is_named(cell, name)));
        if !options.columns.is_header(own) && !below.is_empty() && below.iter().all(|row| width(row) > width(own)) {
            return Err(format!(
                "cannot tell whether {:?} is a title or the header: remove the title, or name every column",
                own[..width(own)].join(", ")
            ));
        }
        if let Some(value) = value_among(own, below).filter(|_| !is_named_by_user) {
            return Err(format!(
                "the header seems to be missing, since {:?} looks like the values below it: add a header or give \
                 --header-rows 0; if it is one, give --header-rows 1",
                fieldmill_core::excerpt(value, 80)
            ));
        }
        Ok(Self { names: own.clone(), end: at + 1 })
    }
}

fn cell(row: &[String], column: usize) -> &str {
    row.get(column).map_or("", |cell| cell.trim())
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Counts a row's cells up to the last that is filled.
pub(super) fn width<S: AsRef<str>>(row: &[S]) -> usize {
    row.iter().rposition(|cell| !cell.as_ref().trim().is_empty()).map_or(0, |last| last + 1)
}

/// The columns at which a cell of `upper` starts a group: it stands over two cells of `lower`, merged or repeated.
fn groups<'a>(upper: &'a [String], lower: &'a [String]) -> impl Iterator<Item = usize> + 'a {
    (0..upper.len()).filter(|column| {
        let own = cell(upper, *column);
        let next = cell(upper, column + 1);
        // A lone cell at the left is a title.
        let is_title = *column == 0 && filled(upper) == 1;
        let is_subdivided = [*column, column + 1].iter().all(|column| !["", own].contains(&cell(lower, *column)));
        !own.is_empty() && (next.is_empty() || next == own) && is_subdivided && !is_title
    })
}

fn repeats_a_name(row: &[String]) -> bool {
    let is_repeat = |column: usize| (0..column).any(|other| cell(row, other) == cell(row, column));
    (0..row.len()).any(|column| !cell(row, column).is_empty() && is_repeat(column))
}

/// Whether `lower` is unlikely to be a header or a record alone: it repeats a name, or leaves the first column to `upper`.
fn needs_groups(upper: &[String], lower: &[String]) -> bool {
    let first = (0..upper.len()).find(|column| !cell(upper, *column).is_empty()).unwrap_or(0);
    ["", cell(upper, first)].contains(&cell(lower, first)) || repeats_a_name(lower)
}

/// Whether `lower` divides several groups in the same way, and has nothing of its own under any other cell of `upper`.
fn is_all_subdivisions(upper: &[String], lower: &[String]) -> bool {
    let starts: Vec<usize> = groups(upper, lower).collect();
    let is_in_group = |column: usize| {
        let above = cell(upper, column);
        above.is_empty() || starts.iter().any(|start| cell(upper, *start) == above)
    };
    let is_blank = |column: usize| ["", cell(upper, column)].contains(&cell(lower, column));
    repeats_a_name(lower) && (0..lower.len()).all(|column| is_blank(column) || is_in_group(column))
}

/// Joins two header rows into names, so that under "Plan" the column "Units" becomes "Plan Units".
fn joined(upper: &[String], lower: &[String], columns: &Columns) -> Vec<String> {
    let mut names = Vec::new();
    let mut group = "";
    for column in 0..upper.len().max(lower.len()) {
        let above = cell(upper, column);
        let own = cell(lower, column);
        if !above.is_empty() || own.is_empty() {
            group = above;
        }
        if own.is_empty() || own == above {
            names.push(std::mem::take(&mut group).to_owned());
        } else if group.is_empty() || columns.is_header(&[own]) {
            names.push(own.to_owned());
        } else {
            names.push(format!("{group} {own}"));
        }
    }
    names
}

/// What kind of value a cell is, if it is not a name: a number, an address, or a code or date of some pattern.
fn pattern(cell: &str) -> Option<String> {
    let digits = cell.matches(char::is_numeric).count();
    let letters = cell.matches(char::is_alphabetic).count();
    if cell.contains("://") || (cell.contains('@') && cell.contains('.') && !cell.contains(' ')) {
        Some("address".into())
    } else if digits > 0 && letters == 0 && !cell.trim_start_matches('-').contains(['-', '/', ':']) {
        Some("number".into())
    } else if digits > 0 && find_dates(cell).first().is_some_and(|date| date.range.len() == cell.len()) {
        Some("date".into())
    } else if digits > 1 && digits >= letters {
        let mut kinds: Vec<char> = cell
            .chars()
            .map(|c| {
                if c.is_numeric() {
                    '0'
                } else if c.is_alphabetic() {
                    'a'
                } else {
                    c
                }
            })
            .collect();
        kinds.dedup();
        Some(kinds.into_iter().collect())
    } else {
        None
    }
}

fn is_year(cell: &str) -> bool {
    cell.trim().parse::<u16>().is_ok_and(|year| (1900..2100).contains(&year))
}

/// Whether a cell is a value and not a name. A year does not count, since it often names a column.
fn is_value(cell: &str) -> bool {
    pattern(cell.trim()).is_some() && !is_year(cell)
}

fn column_of(rows: &[Vec<String>], column: usize) -> Vec<&str> {
    rows.iter().map(|row| cell(row, column)).filter(|cell| !cell.is_empty()).collect()
}

fn is_column_of_values(rows: &[Vec<String>], column: usize) -> bool {
    let cells = column_of(rows, column);
    !cells.is_empty() && cells.iter().all(|cell| pattern(cell).is_some())
}

/// A cell of the supposed header that is of the same kind as most of those below it.
fn value_among<'a>(header: &'a [String], below: &[Vec<String>]) -> Option<&'a str> {
    // Columns may be numbered in even steps, as months, sizes and quartiles are.
    let numbers: Vec<i64> =
        header.iter().filter_map(|cell| cell.trim().trim_end_matches('%').parse::<i32>().ok().map(i64::from)).collect();
    let is_numbered = numbers.len() > 2
        && numbers[1] > numbers[0]
        && numbers.windows(2).all(|pair| pair[1] - pair[0] == numbers[1] - numbers[0]);
    let others: Vec<Vec<String>> = below.iter().filter(|row| *row != header && filled(row) > 0).cloned().collect();
    let is_like_its_column = |column: &usize| {
        let own = cell(header, *column);
        let cells = column_of(&others, *column);
        let most =
            |is_alike: &dyn Fn(&str) -> bool| 2 * cells.iter().filter(|cell| is_alike(cell)).count() > cells.len();
        if is_year(own) {
            !cells.is_empty() && cells.iter().all(|cell| is_year(cell))
        } else if (is_value(own) || own.contains(char::is_numeric)) && most(&|cell| is_same_kind(cell, own)) {
            !is_numbered
        } else if is_value(own) {
            !is_numbered && others.is_empty()
        } else if is_sentence(own) {
            !own.ends_with(['?', ':']) && most(&is_sentence)
        } else {
            // A form's export repeats a column's name where its box is ticked.
            let is_ticked = cells.iter().all(|cell| *cell == own) && cells.len() < others.len();
            width(header) > 1 && !own.is_empty() && cells.contains(&own) && !is_ticked
        }
    };
    (0..header.len()).find(is_like_its_column).map(|column| cell(header, column))
}

fn is_sentence(cell: &str) -> bool {
    cell.split_whitespace().count() >= SENTENCE_WORDS
}

/// Whether two cells have one pattern, differ only in their digits, or are long keys of one length.
fn is_same_kind(one: &str, other: &str) -> bool {
    let is_key = |cell: &str| cell.len() >= KEY_BYTES && cell.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    (pattern(one).is_some() && pattern(one) == pattern(other))
        || one.replace(char::is_numeric, "") == other.replace(char::is_numeric, "")
        || (is_key(one) && is_key(other) && one.len() == other.len())
}
