//! How a language and a region write numbers and dates.
//!
//! The data is Unicode's CLDR. Its library only writes, so each fact is learned by having it write a known value.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, LazyLock, OnceLock};

use icu_calendar::{AnyCalendarKind, Date, Gregorian};
use icu_datetime::FixedCalendarDateTimeFormatter;
use icu_datetime::fieldsets::enums::{CalendarPeriodFieldSet, CompositeDateTimeFieldSet, DateFieldSet};
use icu_datetime::fieldsets::{M, MD, YMD, YMDE};
use icu_datetime::input::{DateTime, Time};
use icu_decimal::input::Decimal;
use icu_decimal::{CompactDecimalFormatter, DecimalFormatter};
use icu_locale::{LanguageIdentifier, LocaleExpander};
use quick_cache::sync::Cache;

use super::{AsciiDigits, date_words};

/// Pages can name any number of locales, and real ones name far fewer than this.
const MAX_KEPT_LOCALES: usize = 1000;
/// These locales name the months differently from their languages, or have no two-letter code.
const FURTHER_LOCALES: [&str; 7] = ["de-AT", "ar-SY", "ar-MA", "ar-DZ", "sr-Latn", "es-PE", "fil"];
/// Business writing uses these scale words, but CLDR lacks them.
const FURTHER_SCALE_WORDS: [&str; 7] = ["tsd", "bn", "mn", "lakh", "lac", "crore", "cr"];
/// A shorter prefix of a month's name does not count as an abbreviation.
const MIN_ABBREVIATION_CHARS: usize = 3;

static ENGLISH: LazyLock<Arc<Locale>> = LazyLock::new(|| Locale::of("en").expect("CLDR has English"));
static ALL: LazyLock<Vec<Locale>> = LazyLock::new(|| {
    let codes = ('a'..='z').flat_map(|first| ('a'..='z').map(move |second| format!("{first}{second}")));
    codes.chain(FURTHER_LOCALES.map(String::from)).filter_map(|tag| Locale::new(tag.parse().ok()?)).collect()
});
static ALL_MONTHS: LazyLock<Months> = LazyLock::new(|| {
    let mut months = Months::default();
    for locale in &*ALL {
        months.learn(&locale.id);
    }
    months
});

/// The order of a written date, by the part that comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FirstPart {
    Day,
    Month,
    Year,
}

/// Month names, normalised by [`date_words`]. A name of several words is stored without spaces.
#[derive(Default)]
pub(super) struct Months {
    /// Across languages, one name may stand for several months.
    by_name: HashMap<String, Vec<i8>>,
    /// The words for "month" in the languages that number their months.
    pub markers: HashSet<String>,
}

pub struct Locale {
    id: LanguageIdentifier,
    /// The region that the tag names, or else the likeliest one for its language.
    region: Option<String>,
    months: OnceLock<Months>,
    order: OnceLock<FirstPart>,
    date_words: OnceLock<HashSet<String>>,
    scale_words: OnceLock<HashSet<String>>,
}

/// Writes days of the year 2033, with ASCII digits.
fn date_writer(id: &LanguageIdentifier, fields: CompositeDateTimeFieldSet) -> impl Fn(u8, u8) -> String + use<> {
    let formatter = FixedCalendarDateTimeFormatter::<Gregorian, _>::try_new(id.into(), fields).ok();
    move |month, day| {
        let date =
            Date::try_new_gregorian(2033, month, day).ok().map(|date| DateTime { date, time: Time::start_of_day() });
        let written = formatter.as_ref().zip(date).map(|(formatter, date)| formatter.format(&date).to_string());
        AsciiDigits::new(&written.unwrap_or_default()).text.into_owned()
    }
}

fn scaled(digits: u8, power: i16) -> Decimal {
    let mut number = Decimal::from(digits);
    number.multiply_pow10(power);
    number
}

fn whole_date(fields: DateFieldSet) -> CompositeDateTimeFieldSet {
    CompositeDateTimeFieldSet::Date(fields)
}

fn month_alone(fields: M) -> CompositeDateTimeFieldSet {
    CompositeDateTimeFieldSet::CalendarPeriod(CalendarPeriodFieldSet::M(fields))
}

impl Months {
    fn learn(&mut self, id: &LanguageIdentifier) {
        // Many languages decline a month's name after a day.
        let in_date = |fields| whole_date(DateFieldSet::MD(fields));
        for fields in [month_alone(M::long()), month_alone(M::medium()), in_date(MD::long()), in_date(MD::medium())] {
            let write = date_writer(id, fields);
            let written: Vec<Vec<String>> = (1..=12).map(|month| date_words(&write(month, 22)).collect()).collect();
            let is_shared = |word: &&String| written.iter().filter(|words| words.contains(word)).count() > 2;
            for (words, month) in written.iter().zip(1..) {
                self.add(&words.iter().filter(|word| !is_shared(word)).cloned().collect::<String>(), month);
            }
            if fields == month_alone(M::long()) && write(3, 22).contains('3') {
                self.markers.extend(written[2].iter().cloned());
            }
        }
    }

    /// People abbreviate a name by cutting it short, as in "Sept", or by leaving out its vowels, as in "Mrz".
    fn add(&mut self, name: &str, month: i8) {
        let starts = name.char_indices().skip(MIN_ABBREVIATION_CHARS).map(|(end, _)| name[..end].to_owned());
        let skeleton = Some(name.replace(['a', 'e', 'i', 'o', 'u'], ""));
        let skeleton = skeleton.filter(|rest| rest.len() == MIN_ABBREVIATION_CHARS && rest.get(..1) == name.get(..1));
        for form in starts.chain(skeleton).chain([name.to_owned()]).filter(|form| form.chars().count() > 1) {
            let months = self.by_name.entry(form).or_default();
            if !months.contains(&month) {
                months.push(month);
            }
        }
    }

    pub fn named(&self, name: &str) -> &[i8] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The month names of every language together.
    pub fn all() -> &'static Self {
        &ALL_MONTHS
    }
}

impl Locale {
    /// Returns the locale for a tag such as `de-AT` or `pt_BR`, or `None` if CLDR does not know the language.
    pub fn of(tag: &str) -> Option<Arc<Self>> {
        static KEPT: LazyLock<Cache<LanguageIdentifier, Option<Arc<Locale>>>> =
            LazyLock::new(|| Cache::new(MAX_KEPT_LOCALES));
        let id = tag.trim().replace('_', "-").parse::<icu_locale::Locale>().ok()?.id;
        let Ok(locale) = KEPT.get_or_insert_with(&id, || Ok::<_, Infallible>(Self::new(id.clone()).map(Arc::new)));
        locale
    }

    fn new(id: LanguageIdentifier) -> Option<Self> {
        // For a language that it lacks, CLDR writes the months as `M01` to `M12`.
        if date_writer(&id, month_alone(M::long()))(3, 22) == "M03" {
            return None;
        }
        let mut likely = id.clone();
        LocaleExpander::new_common().maximize(&mut likely);
        let (months, order, date_words, scale_words) = Default::default();
        Some(Self {
            id,
            region: likely.region.map(|region| region.to_string()),
            months,
            order,
            date_words,
            scale_words,
        })
    }

    /// Pages in any language use English words too.
    pub fn english() -> &'static Self {
        &ENGLISH
    }

    pub(super) fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    pub(super) fn names_region(&self) -> bool {
        self.id.region.is_some()
    }

    pub fn uses_decimal_comma(&self) -> bool {
        let formatter = DecimalFormatter::try_new((&self.id).into(), Default::default());
        formatter.is_ok_and(|formatter| formatter.format_to_string(&scaled(15, -1)).contains(','))
    }

    pub(super) fn months(&self) -> &Months {
        self.months.get_or_init(|| {
            let mut months = Months::default();
            months.learn(&self.id);
            months
        })
    }

    /// Returns the usual order of a date's parts, or `None` for English with no region, where every order is common.
    pub(super) fn order(&self) -> Option<FirstPart> {
        let learn = || {
            let written = date_writer(&self.id, whole_date(DateFieldSet::YMD(YMD::short())))(11, 22);
            match (written.find("22"), written.find("11"), written.find("33")) {
                (day, month, year) if year < day.min(month) => FirstPart::Year,
                (day, month, _) if month < day => FirstPart::Month,
                _ => FirstPart::Day,
            }
        };
        (self.id != ENGLISH.id).then(|| *self.order.get_or_init(learn))
    }

    /// The calendar in everyday use, if that is not the Gregorian.
    pub(super) fn calendar(&self) -> Option<AnyCalendarKind> {
        AnyCalendarKind::try_new((&self.id).into()).ok().filter(|kind| *kind != AnyCalendarKind::Gregorian)
    }

    /// Whether a full date may contain this word, such as a weekday's name. `word` must come from [`date_words`].
    pub fn is_date_word(&self, word: &str) -> bool {
        let learn = || {
            let writers = [YMDE::long(), YMDE::medium()]
                .map(|fields| date_writer(&self.id, whole_date(DateFieldSet::YMDE(fields))));
            let dates: Vec<String> = writers.iter().flat_map(|write| (1..=7).map(|day| write(3, day))).collect();
            dates.iter().flat_map(|date| date_words(date)).collect()
        };
        self.date_words.get_or_init(learn).contains(word)
    }

    /// The words for thousands, millions and so on, in full and abbreviated.
    fn scale_words(&self) -> &HashSet<String> {
        self.scale_words.get_or_init(|| {
            let preferences = (&self.id).into();
            let mut words = HashSet::new();
            let formatters = [
                CompactDecimalFormatter::try_new_short(preferences, Default::default()),
                CompactDecimalFormatter::try_new_long(preferences, Default::default()),
            ];
            for formatter in formatters.iter().flatten() {
                // A word may have a form for one, for a few, for many and for a fraction.
                for (tenths, power) in
                    [10, 15, 20, 50].into_iter().flat_map(|tenths| (3..=13).map(move |power| (tenths, power)))
                {
                    words.extend(date_words(&formatter.format_to_string(&scaled(tenths, power - 1))));
                }
            }
            words
        })
    }
}

/// Whether `word`, after a number, multiplies it. Words of a language that the text is not known to be in count only if
/// they are too long to be a unit.
pub fn is_scale_word(word: &str, locale: Option<&Locale>) -> bool {
    static LONG: LazyLock<HashSet<&String>> =
        LazyLock::new(|| ALL.iter().flat_map(Locale::scale_words).filter(|word| word.len() >= 3).collect());
    let Some(word) = date_words(word).next() else { return false };
    let singular = word.strip_suffix('s').unwrap_or(&word).to_owned();
    locale.into_iter().chain([Locale::english()]).any(|locale| locale.scale_words().contains(&word))
        || LONG.contains(&word)
        || LONG.contains(&singular)
        || FURTHER_SCALE_WORDS.contains(&singular.as_str())
}
