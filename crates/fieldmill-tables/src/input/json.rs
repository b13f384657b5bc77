//! JSONL, JSON arrays, and text that may be either.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::ops::ControlFlow;

use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::flow::{Flow, READ_LIMIT};
use super::piece::Visit;
use super::{Layout, Piece, RowKind};
use crate::compression::without_compression;

pub(super) fn split(name: &str, mut reader: impl BufRead, layout: Layout, visit: Visit<'_>) -> Flow {
    let mut head = Vec::new();
    let start = reader.fill_buf()?.trim_ascii_start();
    // A text may start with a bracket too, as a log's line does.
    let opens_array = start.strip_prefix(b"[").is_some_and(|rest| match layout {
        Layout::Json => true,
        Layout::Unnamed => rest.trim_ascii_start().starts_with(b"{"),
        _ => false,
    });
    let has_lines = match layout {
        _ if opens_array => return split_array(name, reader, visit),
        Layout::Lines => true,
        Layout::Unnamed | Layout::Json => read_until_object_line(&mut reader, &mut head)?,
        _ => reader.by_ref().take(READ_LIMIT).read_to_end(&mut head).map(|_| false)?,
    };
    match layout {
        _ if has_lines => split_lines(name, Cursor::new(head).chain(reader), visit),
        // An empty pipe holds no documents; an empty file is one that needs an error.
        Layout::Unnamed if name == "stdin" && head.trim_ascii().is_empty() => Ok(ControlFlow::Continue(())),
        Layout::Json => Ok(visit(Piece::Row { file: name, line: 1, bytes: head.trim_ascii(), kind: RowKind::Json })),
        // Its bytes tell what it is, as for a PDF on standard input.
        _ if is_document(&head) || head.contains(&0) => Ok(visit(Piece::File {
            name,
            file_name: without_compression(name).0,
            bytes: &mut Cursor::new(head).chain(reader),
        })),
        _ => Ok(visit(Piece::Text { name, bytes: &head })),
    }
}

fn is_document(head: &[u8]) -> bool {
    head.starts_with(b"%PDF") || head.starts_with(br"{\rtf")
}

/// Reads into `head` until it has a line that looks like a JSON object, or as much as one job may hold.
fn read_until_object_line(reader: &mut impl BufRead, head: &mut Vec<u8>) -> io::Result<bool> {
    loop {
        let start = head.len();
        if reader.by_ref().take(READ_LIMIT - start as u64).read_until(b'\n', head)? == 0 {
            return Ok(false);
        }
        let line = head[start..].trim_ascii_end();
        let is_document = is_document(head) || head.starts_with(b"<") || line.contains(&0);
        if line.starts_with(b"{") && (line.ends_with(b"}") || head.len() as u64 == READ_LIMIT) && !is_document {
            return Ok(true);
        }
    }
}

fn split_lines(file: &str, mut reader: impl BufRead, visit: Visit<'_>) -> Flow {
    let mut buffer = Vec::new();
    for line in 1.. {
        buffer.clear();
        if reader.by_ref().take(READ_LIMIT + 1).read_until(b'\n', &mut buffer)? == 0 {
            break;
        }
        let is_cut = !buffer.ends_with(b"\n") && buffer.len() as u64 >= READ_LIMIT;
        if is_cut {
            reader.skip_until(b'\n')?;
        }
        // Files that were joined end to end keep a byte-order mark at each seam.
        let bytes =
            if is_cut { &buffer } else { buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&buffer).trim_ascii() };
        if !bytes.is_empty() && visit(Piece::Row { file, line, bytes, kind: RowKind::Json }).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Splits a JSON array into rows. An item's number is used as its line number.
fn split_array(file: &str, reader: impl BufRead, visit: Visit<'_>) -> Flow {
    struct Items<'a>(&'a str, Visit<'a>, &'a mut ControlFlow<()>);

    impl<'de> Visitor<'de> for Items<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
            for line in 1.. {
                let Some(item) = items.next_element::<Box<RawValue>>()? else { break };
                *self.2 = self.1(Piece::Row { file: self.0, line, bytes: item.get().as_bytes(), kind: RowKind::Json });
                if self.2.is_break() {
                    break;
                }
            }
            Ok(())
        }
    }

    let mut flow = ControlFlow::Continue(());
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(reader));
    match json.deserialize_seq(Items(file, visit, &mut flow)).and_then(|()| json.end()) {
        Err(error) if flow.is_continue() => Err(io::Error::other(format!("not a JSON array: {error}"))),
        _ => Ok(flow),
    }
}
