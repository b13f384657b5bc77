//! A mailbox file, which holds messages one after the other.

use std::io::{self, BufRead};
use std::iter::Peekable;

use fieldmill_core::{Failure, MAX_DOCUMENT_BYTES};

use super::mime::append_eml;
use crate::error::damaged;
use crate::reader::Reader;

pub(crate) fn append_mailbox(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    let mut has_any = false;
    for (message, number) in Mailbox::new(bytes).flatten().zip(1..) {
        has_any |= reader.append_inner("Mail", &format!("message {number}"), |reader| append_eml(reader, &message))?;
    }
    if has_any { Ok(()) } else { Err(damaged("the mailbox holds no message that can be read")) }
}

/// Gives each message's bytes. One that is larger than a document may be is cut off just past that limit.
pub struct Mailbox<R: BufRead> {
    lines: Peekable<io::Split<R>>,
}

impl<R: BufRead> Mailbox<R> {
    pub fn new(bytes: R) -> Self {
        Self { lines: bytes.split(b'\n').peekable() }
    }

    /// Not every program escapes the lines of a body that start with "From ". The line that opens a message has only
    /// the sender and the time, and a header follows it.
    fn opens_message(&mut self, line: &[u8]) -> bool {
        let Some(sender) = line.strip_prefix(b"From ") else { return false };
        let Some(Ok(next)) = self.lines.peek() else { return false };
        let name = next.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
        let is_header = name > 0 && next.get(name) == Some(&b':');
        is_header && (sender.contains(&b':') || !sender.trim_ascii().contains(&b' '))
    }
}

impl<R: BufRead> Iterator for Mailbox<R> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut message = Vec::new();
        while let Some(line) = self.lines.next() {
            let line = match line {
                Ok(line) => line,
                Err(error) => return Some(Err(error)),
            };
            if self.opens_message(&line) {
                if !message.trim_ascii().is_empty() {
                    break;
                }
                message.clear();
            } else if message.len() <= MAX_DOCUMENT_BYTES {
                let marks = line.iter().take_while(|byte| **byte == b'>').count();
                let is_escaped = marks > 0 && line[marks..].starts_with(b"From ");
                message.extend(&line[usize::from(is_escaped)..]);
                message.push(b'\n');
            }
        }
        if message.trim_ascii().is_empty() { None } else { Some(Ok(message)) }
    }
}
