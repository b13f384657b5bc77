//! Dates in running text, with every reading that they have.

use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::Date;
use regex::{Captures, Regex};

/// English, German, French, Spanish, Italian, Portuguese, Dutch, Scandinavian, Polish and Russian.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari stycznia января",
    "february februar février fevrier febrero febbraio fevereiro februari lutego февраля",
    "march märz maerz mrz mars marzo março maart mrt marts marca марта",
    "april avril abril aprile kwietnia апреля",
    "may mai mayo maggio maio mei maja мая",
    "june juni juin junio giugno junho czerwca июня",
    "july juli juillet julio luglio julho lipca июля",
    "august août aout agosto augustus augusti sierpnia августа",
    "september septembre septiembre settembre setembro września сентября",
    "october oktober octobre octubre ottobre outubro października октября",
    "november novembre noviembre novembro listopada ноября",
    "december dezember décembre diciembre dicembre dezembro desember grudnia декабря",
];

static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let (word, space, edge) = ("[A-Za-zÀ-žА-я]{3,12}", "[ \u{a0}\t\n]", r"(?-u:\b)");
    let (day, year) = ("(?<d>[0-9]{1,2})", "(?<y>[12][0-9]{3})");
    [
        format!("{edge}{year} ?[-/.年년] ?(?<m>[0-9]{{1,2}}) ?[-/.月월] ?{day}(?:{edge}|T)"),
        format!("{edge}{day}(?<mark>[-/.]) ?(?<m>[0-9]{{1,2}})[-/.] ?(?<y>[12][0-9]{{3}}|[0-9]{{2}}){edge}"),
        format!(
            r"{edge}{day}(?:st|nd|rd|th|er|º|\.)?(?:{space}|[-/])*(?:de |of )?(?<name>{word})\.?(?:(?:{space}|[-/,])*(?:de )?{year}|-(?<short>[0-9]{{2}})){edge}"
        ),
        format!(r"(?<name>{word})\.?{space}+{day}(?:st|nd|rd|th)?(?:{space}|,)+{year}{edge}"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrittenDate {
    pub range: Range<usize>,
    pub date: Date,
    /// The reading with the month first, where `03/04/2027` allows both.
    pub other: Option<Date>,
}

/// In the order of the text.
pub fn find_dates(text: &str) -> Vec<WrittenDate> {
    let found = PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text));
    let mut dates: Vec<WrittenDate> = found.filter_map(|parts| read(&parts)).collect();
    dates.sort_by_key(|date| date.range.start);
    dates.dedup_by(|later, earlier| later.range.start < earlier.range.end);
    dates
}

fn read(parts: &Captures<'_>) -> Option<WrittenDate> {
    let number = |name: &str| parts.name(name)?.as_str().parse::<i16>().ok();
    let year = number("y").or(number("short")).map(|year| match year {
        0..70 => 2000 + year,
        70..100 => 1900 + year,
        _ => year,
    })?;
    let (day, month) = (number("d")?, number("m").or_else(|| month_named(&parts["name"]))?);
    let date = |month: i16, day: i16| Date::new(year, month as i8, day as i8).ok();
    // Nobody who writes dates with dots puts the month first.
    let swapped = parts.name("mark").filter(|mark| mark.as_str() != "." && day != month).and_then(|_| date(day, month));
    let mut readings = date(month, day).into_iter().chain(swapped);
    Some(WrittenDate { range: parts.get_match().range(), date: readings.next()?, other: readings.next() })
}

fn month_named(word: &str) -> Option<i16> {
    let word = word.to_lowercase();
    let mut months = (1..).zip(MONTHS).filter(|(_, names)| names.split(' ').any(|name| name.starts_with(&word)));
    months.next().filter(|_| months.next().is_none()).map(|(month, _)| month)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_in_each_common_spelling() {
        let read = |text| {
            let dates = find_dates(text).into_iter().flat_map(|found| [Some(found.date), found.other]);
            dates.flatten().map(|date| date.to_string()).collect::<Vec<_>>().join(" ")
        };
        for text in [
            "on 2027-03-04T10:00:00Z",
            "2027年3月4日",
            "4.3.2027",
            "den 4. März 2027,",
            "March 4th, 2027",
            "4 de marzo de 2027",
            "04-Mar-27",
            "4 марта 2027",
        ] {
            assert_eq!(read(text), "2027-03-04", "{text}");
        }
        assert_eq!(read("04/03/2027"), "2027-03-04 2027-04-03");
        assert_eq!(read("12/31/26"), "2026-12-31");
        assert_eq!(read("4 boxes 2027, 31.02.2027, 4 jui 2027"), "");
    }
}
