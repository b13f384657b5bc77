//! Reading a price as it is shown, where only the layout sets its cents or an old price apart.

use std::sync::LazyLock;

use regex::Regex;

use super::page::Node;
use crate::has_any;

const PRICE_WORDS: &str = "price prix preis precio prezzo preco prijs cena cijena pris hinta fiyat";

/// Matches a currency's sign or code.
pub static CURRENCY: LazyLock<Regex> = LazyLock::new(|| {
    let codes =
        "USD|EUR|GBP|CHF|JPY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|BRL|MXN|CNY|KRW|TRY|AED|SAR|ZAR|HRK|BGN";
    Regex::new(&format!(
        r"(?:(?-u:\b)[A-Z]{{1,2}})?\$|\p{{Sc}}|(?-u:\b)(?:{codes}|kr|Rs|lei|Lei|Ft|kn|TL|Fr)(?-u:\b)|zł|Kč|руб|р\.|лв|грн|円|元|원"
    ))
    .expect("the pattern is valid")
});
/// Matches a text that gives an old price and then the present one.
pub static WAS_AND_NOW: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?i-u:was|de|statt|vorher|antes|avant)[: ][^0-9]{0,6}[0-9][0-9.,]*[^0-9]{1,6}(?i-u:now|por|jetzt|nur|ahora|maintenant):? (.+)$")
        .expect("the pattern is valid")
});

pub fn currency_in(text: &str) -> Option<String> {
    // A code says more than the sign beside it, as in "$40 CAD".
    let signs = || CURRENCY.find_iter(text).map(|sign| sign.as_str());
    signs()
        .find(|sign| sign.len() == 3 && sign.bytes().all(|byte| byte.is_ascii_uppercase()))
        .or(signs().next())
        .map(str::to_owned)
}

/// Whether an element is named as a price or holds a currency and no word.
pub fn is_price(node: Node<'_>) -> bool {
    is_named_price(node) || (CURRENCY.is_match(node.text()) && node.text().matches(char::is_alphabetic).count() <= 3)
}

pub fn is_named_price(node: Node<'_>) -> bool {
    node.lineage().take(2).any(|node| has_any!(node.naming(), PRICE_WORDS))
}

/// An element's text, with a decimal point where only the layout sets the cents apart.
pub fn price_text(node: Node<'_>) -> String {
    let text = &node.page.text;
    let range = node.text_range();
    let is_cents = |inner: &Node<'_>| {
        let digits = inner.text().trim_end_matches(|c: char| !c.is_ascii_digit());
        let before = text[range.start..inner.text_range().start].trim_end();
        let follows_whole =
            before.trim_end_matches(['€', '$', '£', '.', ',', ' ', '\n', '^']).ends_with(|c: char| c.is_ascii_digit());
        let touches_whole = text[range.start..inner.text_range().start].ends_with(|c: char| c.is_ascii_digit());
        let is_set_apart = inner.is("sup") || touches_whole || has_any!(inner.naming(), "cent fraction decimal");
        digits.len() == 2 && digits.bytes().all(|byte| byte.is_ascii_digit()) && follows_whole && is_set_apart
    };
    let Some(cents) = node.all().skip(1).take(20).find(is_cents) else { return node.text().to_owned() };
    let whole = text[range.start..cents.text_range().start].trim();
    let digits_end = whole.rfind(|c: char| c.is_ascii_digit()).map_or(0, |at| at + 1);
    let mark = if whole.trim_end_matches('.').contains('.') { ',' } else { '.' };
    let rest = text[cents.text_range().start..range.end].trim();
    format!("{}{mark}{rest}{}", &whole[..digits_end], whole[digits_end..].trim_matches(['.', ',', ' ', '\n', '^']))
}

/// Works like [`price_text`], but leaves out an old price that the same element holds.
pub fn current_price_text(node: Node<'_>) -> String {
    let is_old = |inner: &Node<'_>| inner.is_strike_tag() && has_digit(inner.text());
    let without_old = node.all().skip(1).take(20).find(is_old).map(|old| {
        let text = &node.page.text;
        let whole = node.text_range();
        let old = old.text_range();
        format!("{} {}", &text[whole.start..old.start], &text[old.end..whole.end]).trim().to_owned()
    });
    let after_old = || Some(WAS_AND_NOW.captures(node.text())?[1].to_owned());
    without_old.filter(|rest| has_digit(rest)).or_else(after_old).unwrap_or_else(|| price_text(node))
}

pub fn has_digit(text: &str) -> bool {
    text.chars().any(|c| matches!(c, '0'..='9' | '０'..='９' | '٠'..='٩'))
}
