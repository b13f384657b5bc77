//! Text as it is compared: without its spacing, its case and the forms of its letters.

use icu_casemap::CaseMapper;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::spelling::ascii_form;

/// A folded text, with the original position of each of its bytes.
pub(super) struct Folded {
    pub text: String,
    pub origins: Vec<u32>,
    /// Hyphens are kept apart from the text, because one at the end of a line may or may not belong to its word.
    hyphens: Vec<Hyphen>,
}

struct Hyphen {
    /// The offset in the folded text of the byte that follows the hyphen.
    at: usize,
    origin: usize,
    ends_line: bool,
}

/// Direction marks, joiners, the soft hyphen and the stroke that stretches Arabic words change only how text looks.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{61c}' | '\u{640}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

fn is_greek(c: char) -> bool {
    matches!(c, '\u{370}'..='\u{3ff}')
}

impl Folded {
    /// Folds `text`. Unless `keeps_marks` is set, punctuation is left out too.
    pub fn new(text: &str, keeps_marks: bool) -> Self {
        let bytes = text.len();
        let hyphens = Vec::new();
        let mut folded = Self { text: String::with_capacity(bytes), origins: Vec::with_capacity(bytes), hyphens };
        for (at, c) in text.char_indices().filter(|(_, c)| !c.is_whitespace() && !is_invisible(*c)) {
            match c {
                _ if !keeps_marks && !c.is_alphanumeric() && (c.is_ascii() || !is_combining_mark(c)) => {}
                '-' | '‐'..='―' | '−' | '－' => {
                    // A cell's wrapped lines are joined by a space, so that counts as the end of a line too.
                    let after = &text[at + c.len_utf8()..];
                    let ends_line = text[..at].ends_with(char::is_alphabetic)
                        && after.starts_with(char::is_whitespace)
                        && after.trim_start().starts_with(char::is_alphabetic);
                    folded.hyphens.push(Hyphen { at: folded.text.len(), origin: at, ends_line });
                }
                '®' | '™' => {}
                // This marks a quoted line of a mail.
                '>' if text[..at].trim_end_matches(['>', ' ']).ends_with('\n') => {}
                '‘' | '’' | '`' => folded.text.push('\''),
                '“' | '”' | '„' => folded.text.push('"'),
                _ if c.is_ascii() => folded.text.push(c.to_ascii_lowercase()),
                // Turkish pairs the dotted and the dotless i the other way round, so all four are one letter here.
                'İ' | 'ı' => folded.text.push('i'),
                // Greek leaves out its accent in capitals.
                '\u{301}' if folded.text.ends_with(is_greek) => {}
                // An accent may be part of its letter or follow it.
                _ => {
                    let compatible: String = ascii_form(c).unwrap_or(c).nfkd().filter(|c| *c != ' ').collect();
                    let letters = CaseMapper::new().fold_string(&compatible);
                    folded.text.extend(letters.nfd().filter(|mark| *mark != '\u{301}' || !is_greek(c)));
                }
            }
            folded.origins.resize(folded.text.len(), at as u32);
        }
        folded
    }

    /// Whether the text at the byte `at` has the hyphens of `wanted`, and no others but those that end a line.
    /// If so, gives where the first and the last character of the match were, with any hyphens at its ends.
    pub fn with_hyphens_of(&self, wanted: &Self, at: usize) -> Option<(usize, usize)> {
        let end = at + wanted.text.len();
        let near = &self.hyphens[self.hyphens.partition_point(|hyphen| hyphen.at < at)..];
        let near = &near[..near.partition_point(|hyphen| hyphen.at <= end)];
        let has = |hyphens: &[Hyphen], at: usize| hyphens.binary_search_by_key(&at, |hyphen| hyphen.at).is_ok();
        let is_allowed =
            |own: &Hyphen| own.ends_line || own.at == at || own.at == end || has(&wanted.hyphens, own.at - at);
        if !near.iter().all(is_allowed) || !wanted.hyphens.iter().all(|hyphen| has(near, at + hyphen.at)) {
            return None;
        }
        let first = near.first().filter(|_| has(&wanted.hyphens, 0)).map(|hyphen| hyphen.origin);
        let last = near.last().filter(|_| has(&wanted.hyphens, wanted.text.len())).map(|hyphen| hyphen.origin);
        Some((first.unwrap_or(self.origins[at] as usize), last.unwrap_or(self.origins[end - 1] as usize)))
    }
}
