//! What a written date means: every day that it can stand for, or the one that it does in a known locale.

use std::ops::{Range, RangeInclusive};

use icu_calendar::types::Month;
use icu_calendar::{AnyCalendar, AnyCalendarKind, Iso};
use jiff::civil::Date;

use super::Locale;
use super::locale::{FirstPart, Months};

/// A year of a locale's own calendar is taken as such if it falls in these years.
const MODERN_YEARS: RangeInclusive<i16> = 1900..=2100;
/// A year outside these is of another calendar. Iran's and the Islamic calendar's are now in the 1400s.
const GREGORIAN_YEARS: RangeInclusive<i16> = 1600..=2200;
const OTHER_CALENDARS: [AnyCalendarKind; 5] = [
    AnyCalendarKind::Buddhist,
    AnyCalendarKind::Persian,
    AnyCalendarKind::HijriUmmAlQura,
    AnyCalendarKind::Japanese,
    AnyCalendarKind::Roc,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Year {
    Full(i16),
    LastTwoDigits(i16),
    /// The year is counted from the start of another era, as in Japan, Taiwan and Thailand.
    OfEra(i16),
}

/// One way to read a date's numbers. It says nothing of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DateParts {
    pub year: Year,
    pub month: i8,
    pub day: i8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Whole,
    /// One end of a range such as "3–5 March 2027", whose ends share a month or a year.
    InRange,
    /// The date is only digits, such as `20270304`, so it could just as well be any other number.
    Compact,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrittenDate {
    pub range: Range<usize>,
    pub form: Form,
    /// Each reading has a month and a day that exist in some year.
    pub(super) readings: Vec<(FirstPart, DateParts)>,
    pub(super) month_name: Option<String>,
}

impl WrittenDate {
    pub(crate) fn readings(&self) -> impl Iterator<Item = DateParts> {
        self.readings.iter().map(|(_, parts)| match parts.year {
            Year::Full(year) if !self.may_be_gregorian(year) => DateParts { year: Year::OfEra(year), ..*parts },
            _ => *parts,
        })
    }

    fn may_be_gregorian(&self, year: i16) -> bool {
        let is_history = self.month_name.is_some() && year < *GREGORIAN_YEARS.start();
        GREGORIAN_YEARS.contains(&year) || is_history
    }

    /// Returns the day that the date stands for, if the locale leaves only one.
    pub fn in_locale(&self, locale: Option<&Locale>) -> Option<Date> {
        let mut readings = self.readings.clone();
        if let Some(name) = &self.month_name {
            let languages = locale.into_iter().chain([Locale::english()]).map(Locale::months).chain([Months::all()]);
            let months = languages.map(|months| months.named(name)).find(|months| !months.is_empty())?;
            readings.retain(|(_, parts)| months.contains(&parts.month));
        }
        let usual = locale.and_then(Locale::order);
        if readings.iter().any(|(order, _)| Some(*order) == usual) {
            readings.retain(|(order, _)| Some(*order) == usual);
        }
        let (order, first) = *readings.first()?;
        // Dots usually mean that the day comes first, but some who put the month first write them too.
        let may_be_swapped = (usual, order) == (Some(FirstPart::Month), FirstPart::Day)
            && self.month_name.is_none()
            && first.day <= 12
            && first.day != first.month;
        if may_be_swapped || readings.iter().any(|(_, parts)| *parts != first) {
            return None;
        }
        let calendar = locale.and_then(Locale::calendar);
        let year = match first.year {
            // Nepal's calendar, which the library lacks, is 57 years ahead.
            Year::Full(2050..) if locale.and_then(Locale::region) == Some("NP") => return None,
            Year::Full(year) => year,
            Year::LastTwoDigits(year @ 0..50) if calendar.is_none() => 2000 + year,
            Year::LastTwoDigits(year @ 70..) if calendar.is_none() && order != FirstPart::Year => 1900 + year,
            Year::LastTwoDigits(_) | Year::OfEra(_) => return None,
        };
        let own = calendar.and_then(|calendar| from_calendar(calendar, year, first));
        own.filter(|date| MODERN_YEARS.contains(&date.year()))
            .or_else(|| Date::new(year, first.month, first.day).ok().filter(|_| self.may_be_gregorian(year)))
    }
}

fn from_calendar(kind: AnyCalendarKind, year: i16, parts: DateParts) -> Option<Date> {
    let month = Month::new(parts.month as u8);
    let own =
        icu_calendar::Date::try_new(i32::from(year).into(), month, parts.day as u8, AnyCalendar::new(kind)).ok()?;
    let iso = own.to_calendar(Iso);
    Date::new(iso.year().extended_year().try_into().ok()?, iso.month().ordinal as i8, iso.day_of_month().0 as i8).ok()
}

/// The numbers with which a day is written, in the Gregorian calendar first and then in the others in common use.
pub(crate) fn spellings_of(date: Date) -> impl Iterator<Item = DateParts> {
    let month = date.month();
    let day = date.day();
    let gregorian =
        [Year::Full(date.year()), Year::LastTwoDigits(date.year() % 100)].map(|year| DateParts { year, month, day });
    let calendars = if MODERN_YEARS.contains(&date.year()) { &OTHER_CALENDARS[..] } else { &[] };
    let others = calendars.iter().copied().filter_map(move |kind| {
        let iso = icu_calendar::Date::try_new_iso(date.year().into(), month as u8, day as u8).ok()?;
        let own = iso.to_calendar(AnyCalendar::new(kind));
        let year = Year::OfEra(own.year().era_year_or_related_iso().try_into().ok()?);
        Some(DateParts { year, month: own.month().ordinal as i8, day: own.day_of_month().0 as i8 })
    });
    gregorian.into_iter().chain(others)
}
