//! Finding who wrote a page, when, and its running text.

use std::sync::LazyLock;

use fieldmill_core::FieldSource;
use fieldmill_core::spelling::{Form, WrittenDate, find_dates, name_words};
use regex::Regex;

use super::region::Region;
use crate::convert::plain;
use fieldmill_documents::has_any;
use fieldmill_documents::html::Node;

/// A byline or a date stands within this much text of the heading, if it is not marked as one.
const NEAR_BYTES: usize = 700;
const BY: &str = "written by|posted by|published by|words by|(?:ein )?(?:artikel|beitrag) von|herausgeber|escrito por|écrit par|geschrieben von|veröffentlicht von|verfasst von|text von|by|von|par|por|di|door|autor(?:in)?|author|auteur|autore|автор|yazar|text|作者|撰文|文";

static LEAD_IN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i)^(?:.{{0,60}}?[ \n])??(?:{BY})[:： \n]+")).expect("the pattern is valid")
});
static BYLINE: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[A-ZÀ-Ž][A-Za-zÀ-ž'’.-]+(?: (?:[A-ZÀ-Ž][A-Za-zÀ-ž'’.-]+|van|von|de)){1,3}";
    Regex::new(&format!(
        r"(?m)(?:^|[0-9|·•,–-] )(?i:{BY}):?[ \n\u{{a0}}]+({name}(?: (?:and|und|et|&) {name})?)(?:[ \u{{a0}}]?(?:$|[,|·•(–-]|am |on |[0-9])|[ \u{{a0}}]{{2}})"
    ))
    .expect("the pattern is valid")
});
static DATE_IN_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"/([12][0-9]{3})[/-]([01][0-9])[/-]([0-3][0-9])(?-u:\b)").expect("the pattern is valid")
});

/// Returns false for what sites put in an author's place that is no name: a profile's address, a number, a paragraph.
pub fn is_person(text: &str) -> bool {
    text.len() < 150
        && text.chars().filter(|c| c.is_alphabetic()).count() > 1
        && !text.contains("://")
        && !text.starts_with(['/', '@'])
}

/// A name without a "By" before it.
pub fn without_lead_in(name: &str) -> &str {
    LEAD_IN
        .find(name)
        .filter(|lead_in| lead_in.as_str().split_whitespace().count() == 1)
        .map_or(name, |lead_in| &name[lead_in.end()..])
}

/// The main heading, if `declared` is the same title as it was worded for search engines.
pub(super) fn reworded_heading(region: &Region<'_>, declared: &str) -> Option<String> {
    let heading = plain(region.heading.filter(|heading| heading.is("h1"))?.text());
    let shown = name_words(&heading);
    let stated = name_words(declared);
    let shared = shown.iter().filter(|word| stated.contains(word)).count();
    (heading != declared && shown.len() >= 3 && shared * 2 >= stated.len()).then_some(heading)
}

/// A byline, where the page declares only the site, a part of the name, or the one author of all its pages.
pub(super) fn author_instead(region: &Region<'_>, declared: &str, source: FieldSource) -> Option<String> {
    let shown = author(region).filter(|shown| shown != declared && !region.is_site(shown))?;
    let is_fuller = !declared.contains(' ') && shown.starts_with(declared);
    (region.is_site(declared)
        || is_fuller
        || (source == FieldSource::Meta && !shown.contains(declared) && !declared.contains(&shown)))
    .then_some(shown)
}

pub(super) fn author(region: &Region<'_>) -> Option<String> {
    let marked = region.named(|node, naming| {
        let is_profile = node.is("a")
            && node.attr("href").is_some_and(|href| has_any!(href, "/author/ /autor/ /auteur/ /authors/ /autoren/"));
        is_profile
            || (has_any!(naming, "author autor auteur byline writer contributor")
                && !has_any!(naming, "bio avatar image photo descr label date title"))
    });
    let name_in = |node: Node<'_>| {
        let text = LEAD_IN.replace(node.text(), "");
        let line = text.lines().next()?;
        let name = plain(line.split(['|', '·', '•', '(', '/']).next()?.split(|c: char| c.is_ascii_digit()).next()?);
        let name = [" am", " on", " -", " –", ",", ":"]
            .into_iter()
            .fold(name.as_str(), |name, end| name.strip_suffix(end).unwrap_or(name));
        let is_label = LEAD_IN.is_match(&format!("{name} ")) && !name.contains(' ');
        (is_person(name) && name.split(' ').count() <= 7 && !is_label).then(|| name.to_owned())
    };
    let stated = |text: &str| Some(BYLINE.captures(text)?[1].to_owned());
    // Further from the heading, a byline counts only if it is a line of its own.
    let in_any_line = || {
        region
            .named(|node, _| {
                node.text().len() < 100
                    && node.lineage().nth(1).is_none_or(|above| !above.is("p") || above.text().len() < 100)
            })
            .into_iter()
            .find_map(|node| stated(node.text()))
    };
    let by_heading = near_heading(region).lines().take(6).collect::<Vec<_>>().join("\n");
    stated(&by_heading)
        .or_else(|| marked.into_iter().find_map(name_in))
        .or_else(|| stated(near_heading(region)))
        .or_else(in_any_line)
}

fn near_heading<'a>(region: &Region<'a>) -> &'a str {
    let Some(heading) = region.heading.filter(|_| region.is_whole_page) else {
        return if region.is_whole_page { "" } else { region.node.text() };
    };
    let text = &region.node.page.text;
    let range = heading.text_range();
    &text[range.end..text.floor_char_boundary(range.end + NEAR_BYTES)]
}

/// What the words before a date say that it is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Published,
    Modified,
    Deadline,
}

/// Each date of each text, the likeliest first.
fn dates(texts: Vec<String>) -> impl Iterator<Item = (Occasion, String)> {
    texts.into_iter().flat_map(|text| {
        let mut label_start = 0;
        let labelled = |found: WrittenDate| {
            let label = text[std::mem::replace(&mut label_start, found.range.end)..found.range.start].to_lowercase();
            let occasion = match () {
                () if has_any!(&label, "closing closes deadline expir valid frist gültig") => Occasion::Deadline,
                () if has_any!(&label, "update modified aktualisiert geändert actualiz aggiorn") => Occasion::Modified,
                () => Occasion::Published,
            };
            // A lone date keeps its time of day.
            (occasion, if found.range.start == 0 { text.clone() } else { text[found.range].to_owned() })
        };
        find_dates(&text).into_iter().filter(|found| found.form == Form::Whole).map(labelled).collect::<Vec<_>>()
    })
}

/// A page that shows only when it was changed has no better date.
pub(super) fn published(region: &Region<'_>) -> Option<String> {
    let mut modified = None;
    for (occasion, text) in dates(dated_texts(region)) {
        match occasion {
            Occasion::Published => return Some(text),
            Occasion::Modified => modified = modified.or(Some(text)),
            Occasion::Deadline => {}
        }
    }
    modified
}

pub(super) fn modified(region: &Region<'_>) -> Option<String> {
    dates(dated_texts(region)).find(|(occasion, _)| *occasion == Occasion::Modified).map(|(_, text)| text)
}

/// Texts that may hold a date, the likeliest first.
fn dated_texts(region: &Region<'_>) -> Vec<String> {
    let is_dated = |node: Node<'_>, naming: &str| {
        node.is("time") || has_any!(naming, "date datum publish posted time meta byline")
    };
    let marked = region
        .named(|node, naming| is_dated(node, naming) && !has_any!(naming, "modified update until expir deadline"));
    let marked = marked
        .into_iter()
        .take(12)
        .map(|node| node.attr("datetime").or(node.attr("content")).unwrap_or(node.text()).to_owned());
    let path = region.node.page.base.as_ref().filter(|_| region.is_whole_page).map_or("", |url| url.path());
    let in_path = DATE_IN_PATH.captures(path).map(|parts| format!("{}-{}-{}", &parts[1], &parts[2], &parts[3]));
    // A date inside a sentence is what the article is about.
    let above = region.heading.map_or("", |heading| {
        let text = &region.node.page.text;
        let start = heading.text_range().start;
        &text[text.floor_char_boundary(start.saturating_sub(80)).max(region.node.text_range().start)..start]
    });
    let below: Vec<&str> = near_heading(region).lines().collect();
    // A label may stand on a line of its own.
    let with_label = |(index, line): (usize, &&str)| match index.checked_sub(1).map(|before| below[before]) {
        Some(label) if label.len() < 24 && !label.contains(|c: char| c.is_ascii_digit()) => format!("{label} {line}"),
        _ => (*line).to_owned(),
    };
    let nearby = below.iter().enumerate().map(with_label).chain(above.lines().rev().map(str::to_owned));
    in_path.into_iter().chain(marked).chain(nearby.filter(|line| line.len() < 120)).collect()
}

/// The paragraphs of the element that holds the most text in paragraphs of its own.
pub(super) fn body(region: &Region<'_>) -> Option<String> {
    let weight =
        |node: &Node<'_>| node.children().filter(|child| child.is("p")).map(|child| child.text().len()).sum::<usize>();
    let holder = region.node.all().filter(|node| weight(node) > 0 && !region.is_aside(*node)).max_by_key(weight)?;
    Some(holder.text().to_owned())
}
