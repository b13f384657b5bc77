//! Noticing a stray quote in CSV. The parser takes what follows one for a single cell, up to any later quote.

use std::io::{self, Read};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    CellStart,
    Bare,
    Quoted,
    /// The last byte was a quote, which closes the cell unless another follows.
    AfterQuote,
}

/// A reader that passes its bytes through and watches for stray quotes.
pub(super) struct QuoteWatch<R> {
    bytes: R,
    separator: u8,
    place: Place,
    line: u64,
    opened_on: u64,
    /// Whether any cell goes on after its closing quote.
    pub has_stray: bool,
    /// The first line on which a quote opens that swallows further lines and is not properly closed.
    pub swallows_from: Option<u64>,
}

impl<R> QuoteWatch<R> {
    pub fn new(bytes: R, separator: u8) -> Self {
        Self { bytes, separator, place: Place::CellStart, line: 1, opened_on: 0, has_stray: false, swallows_from: None }
    }

    fn see(&mut self, byte: u8) {
        let ends_cell = byte == self.separator || byte == b'\n' || byte == b'\r';
        self.place = match (self.place, byte) {
            (Place::Quoted, b'"') => Place::AfterQuote,
            (Place::Quoted, _) | (Place::AfterQuote, b'"') => Place::Quoted,
            _ if ends_cell => Place::CellStart,
            (Place::CellStart, b'"') => {
                self.opened_on = self.line;
                Place::Quoted
            }
            (Place::AfterQuote, _) => {
                self.has_stray = true;
                self.swallows_from = self.swallows_from.or((self.line > self.opened_on).then_some(self.opened_on));
                Place::Bare
            }
            _ => Place::Bare,
        };
        self.line += u64::from(byte == b'\n');
    }
}

impl<R: Read> Read for QuoteWatch<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        for byte in buffer[..count].iter() {
            self.see(*byte);
        }
        if count == 0 && self.place == Place::Quoted {
            self.swallows_from.get_or_insert(self.opened_on);
        }
        Ok(count)
    }
}
