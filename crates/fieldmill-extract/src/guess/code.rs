//! Finding the codes by which a shop knows a product.

use std::sync::LazyLock;

use regex::Regex;

use super::region::Region;

const GAP: &str = r"[ \n\u{a0}\u{200e}\u{200f}:：#.°]{0,8}";

/// A label of several languages, made of a word for the thing and one for its number, and then the code.
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    let thing = "item|article|product|catalog(?:ue)?|stock|style|listing|post|ad|web|art|artikel|produkt|bestell|produit|objet|\
        articolo|prodotto|oggetto|art[ií]culo|producto|produto|artigo|produs|produktu|zbo[žz][ií]|towaru|tuote|toote|vare|ürün|товара";
    let number =
        r"number|num[eé]ro|nummer|n[uú]mero|no|nr|n[°º]|code|c[oó]digo|codice|cod|k[oó]d|kood|kodu|id|ref|код|номер";
    let alone = "sku|asin|ref|réf|référence|reference|referencia|referência|riferimento|nr ref|артикул|арт|šifra|מק\"ט|קוד מוצר|\
        商品編號|商品编号|商品番号|品番|货号|貨號|상품번호|상품코드";
    let label = format!(
        r"(?:{thing})\.?[ -]?(?:{number})|(?:{number})\.? ?(?:de l.|d.|de |del |dell.|do )?(?:{thing})|item ?#|{alone}"
    );
    Regex::new(&format!(r"(?:^|[^\p{{L}}])(?:{label}){GAP}([a-z0-9](?:[a-z0-9._/-]{{1,30}})[a-z0-9])"))
        .expect("the pattern is valid")
});
static GTIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?-u:\b)(?:EAN|GTIN|UPC|ISBN-13)(?:-?13)?{GAP}([0-9]{{8}}|[0-9]{{12,14}})(?-u:\b)"))
        .expect("the pattern is valid")
});

/// The labelled code nearest to the heading.
pub(super) fn sku(region: &Region<'_>) -> Option<String> {
    let range = region.node.text_range();
    let text = &region.node.page.text[range.clone()];
    // A character is put in lower case only if that keeps its length, so that byte offsets stay valid.
    let lowered = |c: char| match c.is_ascii() {
        true => c.to_ascii_lowercase(),
        false => c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c),
    };
    let lower: String = text.chars().map(lowered).collect();
    let codes = LABELLED.captures_iter(&lower).filter_map(|found| found.get(1));
    // With no gap, the label would be the start of a longer word or code.
    let codes = codes.filter(|code| {
        code.as_str().bytes().any(|byte| byte.is_ascii_digit())
            && !lower[..code.start()].ends_with(|c: char| c.is_ascii_alphabetic())
    });
    let holder = |at: usize| region.node.all().rfind(|node| node.text_range().contains(&(range.start + at)));
    let own = codes.take(50).filter(|code| holder(code.start()).is_none_or(|node| !region.is_aside(node)));
    own.min_by_key(|code| region.distance(range.start + code.start())).map(|code| text[code.range()].to_owned())
}

pub(super) fn gtin(region: &Region<'_>) -> Option<String> {
    let is_checked = |code: &str| {
        let weighted =
            code.bytes().rev().zip([1, 3].into_iter().cycle()).map(|(digit, weight)| u32::from(digit - b'0') * weight);
        weighted.sum::<u32>() % 10 == 0
    };
    GTIN.captures_iter(region.node.text()).map(|found| found[1].to_owned()).find(|code| is_checked(code))
}

/// A code in the page's address, if the page also hands it to a form or a script.
pub(super) fn from_address(region: &Region<'_>) -> Option<String> {
    let address = region.node.page.base.as_ref().filter(|_| region.is_whole_page)?;
    let words =
        address[url::Position::BeforePath..url::Position::AfterQuery].split(|c: char| !c.is_ascii_alphanumeric());
    let is_code = |word: &&str| word.len() >= 5 && word.bytes().filter(u8::is_ascii_digit).count() >= 3;
    let is_stated = |code: &&str| {
        region.node.all().any(|node| {
            node.attrs().any(|(name, value)| value == *code && (name.starts_with("data-") || name == "value"))
        })
    };
    words.filter(is_code).take(8).filter(is_stated).last().map(str::to_owned)
}
