//! What a workbook holds beside the values of its cells. None of it is read, so it is listed.

use std::collections::BTreeSet;
use std::io::{Cursor, Read};
use std::sync::LazyLock;

use fieldmill_core::Failure;
use regex::bytes::{Regex, RegexSet};

use crate::archive;
use crate::reader::Reader;

const DRAWINGS: &str = "the workbook's text boxes, pictures and charts";
const COMMENTS: &str = "the workbook's comments";
const MARGINS: &str = "the workbook's page headers and footers";
const LOOKS: &str = "which of the workbook's text is struck out or raised";

/// The XML that marks each kind of extra, in Excel's format and in OpenDocument's.
const SIGNS: [(&str, &str); 3] = [
    (DRAWINGS, r"<(?:\w+:)?drawing |<draw:(?:frame|custom-shape)"),
    (COMMENTS, r"<(?:\w+:)?commentList>|<office:annotation"),
    (
        LOOKS,
        r#"<strike(?:/>| val="(?:1|true)")|<vertAlign val="superscript"|line-through-style="solid"|text-position="(?:super|[1-9])"#,
    ),
];
static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(SIGNS.map(|(_, pattern)| format!("(?-u){pattern}"))).expect("the patterns are valid")
});

static MARGIN_ELEMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)<(?:odd|first)(?:Header|Footer)>([^<]*)").expect("the pattern is valid"));
/// The codes for a font, a size, a colour, the page's number and the like, and the words that go with that number.
static MARGIN_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)&(?:amp;)?(?:&quot;.*?&quot;|"[^"]*"|[0-9]+|K\w{6}|[A-Z])|Page|of|[\s\x00]"#)
        .expect("the pattern is valid")
});

/// Whether a page's header or footer has more than the codes that a program puts there by itself.
fn has_words(margin: &[u8]) -> bool {
    !MARGIN_CODE.replace_all(margin, b"").is_empty()
}

pub(super) fn note(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    let mut found = BTreeSet::new();
    // The old format is tried first, since it can hold an archive of its own.
    if let Ok(mut file) = cfb::CompoundFile::open(Cursor::new(bytes)) {
        let mut records = Vec::new();
        if file.open_stream("Workbook").and_then(|mut stream| stream.read_to_end(&mut records)).is_ok() {
            found = in_records(&records);
        }
    } else if let Ok(mut archive) = archive::open(bytes) {
        // OpenDocument's shared styles are skipped, because they may hold formatting that no cell uses.
        for name in archive::names(&archive).iter().filter(|name| name.ends_with(".xml") && *name != "styles.xml") {
            let xml = archive::member(reader, &mut archive, name)?;
            found.extend(PATTERNS.matches(&xml).iter().map(|index| SIGNS[index].0));
            if MARGIN_ELEMENT.captures_iter(&xml).any(|element| has_words(&element[1])) {
                found.insert(MARGINS);
            }
        }
    }
    reader.parsed.unread.extend(found.into_iter().map(str::to_owned));
    Ok(())
}

/// Excel's old format is a row of records, each with its kind and its length (MS-XLS 2.1.4).
fn in_records(mut records: &[u8]) -> BTreeSet<&'static str> {
    const NOTE: u16 = 0x1c;
    const FONT: u16 = 0x31;
    const OBJECT: u16 = 0x5d;
    const HEADER: u16 = 0x14;
    const FOOTER: u16 = 0x15;

    let mut found = BTreeSet::new();
    while let [kind_low, kind_high, size_low, size_high, rest @ ..] = records
        && let Some((record, rest)) = rest.split_at_checked(u16::from_le_bytes([*size_low, *size_high]).into())
    {
        match (u16::from_le_bytes([*kind_low, *kind_high]), record) {
            (NOTE, _) => found.insert(COMMENTS),
            // Objects of higher kinds are comments, and controls such as a filter's button.
            (OBJECT, [_, _, _, _, 1..=9 | 0x1e, ..]) => found.insert(DRAWINGS),
            (HEADER | FOOTER, [_, _, _, text @ ..]) if has_words(text) => found.insert(MARGINS),
            (FONT, [_, _, flags, _, _, _, _, _, position, ..]) if flags & 8 != 0 || *position == 1 => {
                found.insert(LOOKS)
            }
            _ => false,
        };
        records = rest;
    }
    found
}
