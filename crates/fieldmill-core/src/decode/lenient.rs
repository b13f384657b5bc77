//! A JSON parser that forgives spelling and never guesses structure.
//!
//! It closes no bracket and no string. Nor does it lose data in silence as standard parsers do: it refuses a key
//! with two values, and gives a number that a double would round as text.

use serde_json::{Map, Number, Value};

use super::{RepairKind, admission};
use crate::spelling::plain_decimal;

/// This stays below the 128 levels that serde_json reads back, leaving room for the checkpoint around an output.
const MAX_DEPTH: usize = 100;

#[derive(Debug)]
pub(super) struct Parsed {
    pub value: Value,
    /// How many bytes were read.
    pub length: usize,
    pub repairs: Vec<RepairKind>,
}

/// Reads one value from the start of `text`.
pub(super) fn parse_prefix(text: &str) -> Result<Parsed, String> {
    let mut parser = Parser { rest: text, repairs: Vec::new() };
    match parser.value(0) {
        Ok(value) => Ok(Parsed { value, length: text.len() - parser.rest.len(), repairs: parser.repairs }),
        Err(_) if parser.rest.is_empty() => Err("the JSON ends before it is complete".into()),
        Err(problem) => Err(format!("{problem} at {:?}", &parser.rest[..parser.rest.floor_char_boundary(40)])),
    }
}

/// Reads `text` as one value and nothing else.
pub(super) fn parse_whole(text: &str) -> Option<Parsed> {
    let text = text.trim();
    parse_prefix(text).ok().filter(|parsed| parsed.length == text.len())
}

struct Parser<'a> {
    rest: &'a str,
    repairs: Vec<RepairKind>,
}

type Parse<T> = Result<T, &'static str>;

impl<'a> Parser<'a> {
    fn note(&mut self, repair: RepairKind) {
        if !self.repairs.contains(&repair) {
            self.repairs.push(repair);
        }
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, is_part: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Skips white space and comments, and says whether there was a comment.
    fn skip(&mut self) -> Parse<bool> {
        let mut has_comment = false;
        loop {
            self.rest = self.rest.trim_start();
            let (opening, ending) = match self.rest.as_bytes() {
                [b'/', b'*', ..] => (2, "*/"),
                [b'/', b'/', ..] | [b'#', b' ', ..] => (2, "\n"),
                _ => return Ok(has_comment),
            };
            let (comment, rest) = self.rest[opening..].split_once(ending).ok_or("a comment has no end")?;
            if admission::is_in_comment(comment) {
                return Err("a comment stands in for data");
            }
            self.note(RepairKind::Comment);
            (self.rest, has_comment) = (rest, true);
        }
    }

    fn value(&mut self, depth: usize) -> Parse<Value> {
        self.skip()?;
        match self.rest.chars().next() {
            Some('{' | '[') if depth >= MAX_DEPTH => Err("nested too deeply"),
            Some('{') => self.object(depth),
            Some('[') => self.array(depth),
            Some(c) if closing_quote(c).is_some() => self.string().map(Value::String),
            Some('0'..='9' | '-' | '+' | '.') => self.number(),
            _ => self.word(),
        }
    }

    fn object(&mut self, depth: usize) -> Parse<Value> {
        let mut members = Map::new();
        self.sequence('}', |parser| {
            let at_key = parser.rest;
            let key = parser.key()?;
            parser.skip()?;
            if !parser.eat(':') {
                return Err("expected `:`");
            }
            let value = parser.value(depth + 1)?;
            match members.get(&key) {
                None => drop(members.insert(key, value)),
                Some(earlier) if *earlier == value => parser.note(RepairKind::RepeatedKey),
                Some(_) => {
                    parser.rest = at_key;
                    return Err("a key has two different values");
                }
            }
            Ok(())
        })?;
        Ok(members.into())
    }

    fn array(&mut self, depth: usize) -> Parse<Value> {
        let mut items = Vec::new();
        self.sequence(']', |parser| parser.value(depth + 1).map(|item| items.push(item)))?;
        Ok(items.into())
    }

    /// Reads from the opening bracket to `close`, calling `element` for each member or item.
    fn sequence(&mut self, close: char, mut element: impl FnMut(&mut Self) -> Parse<()>) -> Parse<()> {
        self.rest = &self.rest[1..];
        let mut after_comma = false;
        loop {
            let has_comment = self.skip()?;
            if self.rest.starts_with(close) {
                // Where an item was due, a comment is describing items that are not there.
                if has_comment && close == ']' {
                    return Err("a comment stands in for data");
                }
                if after_comma {
                    self.note(RepairKind::TrailingComma);
                }
                break;
            }
            element(self)?;
            let after_element = self.rest;
            let has_comment = self.skip()?;
            after_comma = self.eat(',');
            if self.rest.starts_with(close) && !after_comma {
                if has_comment && close == ']' && after_element.trim_start_matches([' ', '\r']).starts_with('\n') {
                    return Err("a comment stands in for data");
                }
                break;
            }
            if !after_comma {
                // Two strings or numbers side by side could be one value; a key or a record cannot be.
                let is_apart = self.rest.len() < after_element.len();
                let starts_anew =
                    if close == '}' { is_apart && self.rest.starts_with('"') } else { self.rest.starts_with('{') };
                if !starts_anew {
                    return Err("expected `,` or a closing bracket");
                }
                self.note(RepairKind::MissingComma);
            }
        }
        self.rest = &self.rest[1..];
        Ok(())
    }

    fn key(&mut self) -> Parse<String> {
        match self.rest.chars().next() {
            Some(c) if closing_quote(c).is_some() => self.string(),
            // A key that starts with a digit is more likely the rest of `1,234`.
            Some(c) if c.is_alphabetic() || c == '_' || c == '$' => {
                self.note(RepairKind::BareKey);
                Ok(self.take_while(|c| c.is_alphanumeric() || "_$-".contains(c)).to_owned())
            }
            _ => Err("expected a key"),
        }
    }

    fn string(&mut self) -> Parse<String> {
        let mut chars = self.rest.chars();
        let close = chars.next().and_then(closing_quote).ok_or("expected a string")?;
        self.rest = chars.as_str();
        if close != '"' {
            self.note(RepairKind::Quotes);
        }
        let mut text = String::new();
        loop {
            let plain = self.take_while(|c| c != close && c != '\\' && c >= ' ');
            // Quotes that open curly and close straight would swallow the members between them.
            if close != '"' && close != '\'' && plain.contains("\",") {
                return Err("a string's quotes do not match");
            }
            text.push_str(plain);
            if self.eat(close) {
                return Ok(text);
            } else if self.eat('\\') {
                text.push(self.escape()?);
            } else if let Some(control) = ['\n', '\r', '\t'].into_iter().find(|control| self.eat(*control)) {
                self.note(RepairKind::ControlCharacter);
                text.push(control);
            } else {
                return Err("a string holds a control character");
            }
        }
    }

    fn escape(&mut self) -> Parse<char> {
        const ESCAPES: [(char, char); 8] = [
            ('"', '"'),
            ('\\', '\\'),
            ('/', '/'),
            ('b', '\u{8}'),
            ('f', '\u{c}'),
            ('n', '\n'),
            ('r', '\r'),
            ('t', '\t'),
        ];
        if let Some((_, meaning)) = ESCAPES.into_iter().find(|(letter, _)| self.eat(*letter)) {
            return Ok(meaning);
        }
        if self.eat('\'') {
            self.note(RepairKind::Quotes);
            return Ok('\'');
        }
        // One unknown escape, as in `C:\dir\new`, puts the known ones beside it in doubt.
        let mut units = vec![self.code_unit().ok_or("a backslash is not escaped")?];
        if (0xD800..0xDC00).contains(&units[0]) && self.eat('\\') {
            units.extend(self.code_unit());
        }
        char::decode_utf16(units).next().and_then(Result::ok).ok_or("half of a surrogate pair")
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits =
            self.rest.strip_prefix('u')?.get(..4).filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()))?;
        self.rest = &self.rest[5..];
        u16::from_str_radix(digits, 16).ok()
    }

    fn number(&mut self) -> Parse<Value> {
        let start = self.rest;
        let written = self.take_while(|c| c.is_ascii_digit() || "+-.eE".contains(c));
        let number = written.parse::<Number>().ok().or_else(|| {
            let (sign, digits) = written
                .strip_prefix('-')
                .map_or(("", written.strip_prefix('+').unwrap_or(written)), |rest| ("-", rest));
            let zero = if digits.starts_with('.') && digits.len() > 1 { "0" } else { "" };
            self.note(RepairKind::Literal);
            format!("{sign}{zero}{}", digits.strip_suffix('.').unwrap_or(digits)).parse().ok()
        });
        let is_exact = |number: &Number| plain_decimal(&number.to_string()) == plain_decimal(written);
        match number {
            // A double holds 15 digits for certain.
            Some(number) if written.len() <= 15 || is_exact(&number) => Ok(number.into()),
            Some(_) => {
                self.note(RepairKind::LongNumber);
                Ok(written.into())
            }
            None => {
                self.rest = start;
                Err("not a JSON number")
            }
        }
    }

    fn word(&mut self) -> Parse<Value> {
        let start = self.rest;
        let word = self.take_while(char::is_alphanumeric);
        let value = match word {
            "true" | "True" | "TRUE" => Value::Bool(true),
            "false" | "False" | "FALSE" => Value::Bool(false),
            "null" | "None" | "NULL" | "Null" => Value::Null,
            _ => {
                self.rest = start;
                return Err("expected a JSON value");
            }
        };
        if word.starts_with(char::is_uppercase) {
            self.note(RepairKind::Literal);
        }
        Ok(value)
    }
}

fn closing_quote(opening: char) -> Option<char> {
    match opening {
        '"' | '\'' => Some(opening),
        '“' => Some('”'),
        '‘' => Some('’'),
        _ => None,
    }
}
