//! Outlook's `.msg` files. Each property of a message is a stream in a compound file (MS-OXMSG).

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use fieldmill_core::Failure;
use jiff::Timestamp;

use super::parts::{append_attached_file, person, write_body, write_headers};
use crate::Format;
use crate::error::damaged;
use crate::html::whole_page_markdown;
use crate::reader::Reader;

type Compound<'a> = cfb::CompoundFile<Cursor<&'a [u8]>>;

// The ids of properties, from MS-OXPROPS.
const SUBJECT: u16 = 0x0037;
const SUBMIT_TIME: u16 = 0x0039;
const RECIPIENT_TYPE: u16 = 0x0c15;
const SENDER_NAME: u16 = 0x0c1a;
const SENDER_ADDRESSES: [u16; 2] = [0x5d01, 0x0c1f];
const PLAIN_BODY: u16 = 0x1000;
const RTF_BODY: u16 = 0x1009;
const HTML_BODY: u16 = 0x1013;
const DISPLAY_NAME: u16 = 0x3001;
const RECIPIENT_ADDRESSES: [u16; 2] = [0x39fe, 0x3003];
const ATTACHMENT_DATA: u16 = 0x3701;
const ATTACHMENT_NAMES: [u16; 3] = [0x3707, 0x3704, DISPLAY_NAME];
const CONTENT_ID: u16 = 0x3712;
const INTERNET_CODE_PAGE: u16 = 0x3fde;
const MESSAGE_CODE_PAGE: u16 = 0x3ffd;

// The types of properties.
const STORAGE: u16 = 0x000d;
const NARROW_TEXT: u16 = 0x001e;
const WIDE_TEXT: u16 = 0x001f;
const BINARY: u16 = 0x0102;

/// This stream holds the numeric properties, in entries of 16 bytes after a header whose size depends on its place.
const NUMBERS: &str = "__properties_version1.0";
/// Windows counts time from 1601, in steps of 100 nanoseconds.
const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;
const WINDOWS_STEPS_IN_A_SECOND: u64 = 10_000_000;

pub(crate) fn is_outlook(bytes: &[u8]) -> bool {
    Compound::open(Cursor::new(bytes)).is_ok_and(|file| file.is_stream(NUMBERS))
}

pub(crate) fn append_outlook(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    let mut file = Compound::open(Cursor::new(bytes)).map_err(broken)?;
    Message { file: &mut file, encoding: None }.append(reader, Path::new("/"))
}

fn broken(error: impl std::fmt::Display) -> Failure {
    damaged(format_args!("the Outlook message is damaged: {error}"))
}

fn property_path(folder: &Path, id: u16, kind: u16) -> PathBuf {
    folder.join(format!("__substg1.0_{id:04X}{kind:04X}"))
}

struct Message<'f, 'a> {
    file: &'f mut Compound<'a>,
    /// The encoding of the texts that are not Unicode.
    encoding: Option<&'static Encoding>,
}

impl Message<'_, '_> {
    fn append(&mut self, reader: &mut Reader, folder: &Path) -> Result<(), Failure> {
        let internet_encoding = self.code_page(folder, INTERNET_CODE_PAGE)?;
        self.encoding = self.code_page(folder, MESSAGE_CODE_PAGE)?.or(internet_encoding).or(self.encoding);
        let mut to = Vec::new();
        let mut copied = Vec::new();
        for recipient in self.children(folder, "__recip_")? {
            let named = self.person(&recipient, DISPLAY_NAME, &RECIPIENT_ADDRESSES)?;
            match self.number(&recipient, RECIPIENT_TYPE)?.map(|kind| kind & 0xf) {
                Some(2) => copied.push(named),
                Some(3) => {}
                _ => to.push(named),
            }
        }
        let sent = self.number(folder, SUBMIT_TIME)?.map(|steps| (steps / WINDOWS_STEPS_IN_A_SECOND) as i64);
        let sent = sent.and_then(|seconds| Timestamp::from_second(seconds - SECONDS_FROM_1601_TO_1970).ok());
        let headers = [
            ("From", self.person(folder, SENDER_NAME, &SENDER_ADDRESSES)?),
            ("To", to.join(", ")),
            ("Cc", copied.join(", ")),
            ("Date", sent.map(|sent| sent.to_string()).unwrap_or_default()),
            ("Subject", self.text(folder, &[SUBJECT])?),
        ];
        write_headers(reader, &headers)?;
        self.append_body(reader, folder, internet_encoding)?;

        for attachment in self.children(folder, "__attach_")? {
            let name = Some(self.text(&attachment, &ATTACHMENT_NAMES)?).filter(|name| !name.is_empty());
            let name = name.unwrap_or_else(|| "unnamed".into());
            reader.append_inner("Attachment", &name, |reader| {
                let inner = property_path(&attachment, ATTACHMENT_DATA, STORAGE);
                if self.file.is_stream(inner.join(NUMBERS)) {
                    return Message { file: self.file, encoding: self.encoding }.append(reader, &inner);
                }
                let bytes = self.stream(&property_path(&attachment, ATTACHMENT_DATA, BINARY))?;
                let is_inline = !self.text(&attachment, &[CONTENT_ID])?.is_empty();
                append_attached_file(
                    reader,
                    &name,
                    &bytes.ok_or_else(|| broken("an attachment has no data"))?,
                    is_inline,
                )
            })?;
        }
        Ok(())
    }

    fn append_body(
        &mut self,
        reader: &mut Reader,
        folder: &Path,
        encoding: Option<&'static Encoding>,
    ) -> Result<(), Failure> {
        let plain = self.text(folder, &[PLAIN_BODY]);
        let html = match self.stream(&property_path(folder, HTML_BODY, BINARY))? {
            Some(bytes) => decode(&bytes, encoding),
            None => self.text(folder, &[HTML_BODY]),
        };
        let is_missing = |body: &Result<String, Failure>| body.as_ref().is_ok_and(|text| text.trim().is_empty());
        if is_missing(&plain)
            && is_missing(&html)
            && let Some(packed) = self.stream(&property_path(folder, RTF_BODY, BINARY))?
        {
            // The decoder gives each byte as one character.
            let rtf: Vec<u8> =
                compressed_rtf::decompress_rtf(&packed).map_err(broken)?.chars().map(|c| c as u8).collect();
            return reader.write("\n").and_then(|()| reader.append(Format::Office, &rtf));
        }
        write_body(reader, html.and_then(|html| whole_page_markdown(&html)), plain)
    }

    fn children(&self, folder: &Path, prefix: &str) -> Result<Vec<PathBuf>, Failure> {
        let entries = self.file.read_storage(folder).map_err(broken)?;
        Ok(entries.filter(|entry| entry.name().starts_with(prefix)).map(|entry| entry.path().to_owned()).collect())
    }

    fn stream(&mut self, path: &Path) -> Result<Option<Vec<u8>>, Failure> {
        if !self.file.is_stream(path) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        self.file.open_stream(path).and_then(|mut stream| stream.read_to_end(&mut bytes)).map_err(broken)?;
        Ok(Some(bytes))
    }

    /// The first of these properties that has any text.
    fn text(&mut self, folder: &Path, ids: &[u16]) -> Result<String, Failure> {
        for id in ids {
            let text = match self.stream(&property_path(folder, *id, WIDE_TEXT))? {
                Some(wide) => encoding_rs::UTF_16LE.decode(&wide).0.into_owned(),
                None => {
                    decode(&self.stream(&property_path(folder, *id, NARROW_TEXT))?.unwrap_or_default(), self.encoding)?
                }
            };
            if !text.trim_end_matches('\0').is_empty() {
                return Ok(text.trim_end_matches('\0').to_owned());
            }
        }
        Ok(String::new())
    }

    fn number(&mut self, folder: &Path, id: u16) -> Result<Option<u64>, Failure> {
        let table = self.stream(&folder.join(NUMBERS))?.unwrap_or_default();
        // An entry is its type, its id, four bytes of flags and eight of value. Each header ends in zeros or counts.
        let entry = table.as_rchunks::<16>().1.iter().rfind(|entry| entry[2..4] == id.to_le_bytes());
        Ok(entry.and_then(|entry| entry.last_chunk().copied()).map(u64::from_le_bytes))
    }

    fn code_page(&mut self, folder: &Path, id: u16) -> Result<Option<&'static Encoding>, Failure> {
        Ok(self.number(folder, id)?.and_then(|number| codepage::to_encoding(number as u16)))
    }

    /// An Exchange server's internal address says nothing to a reader.
    fn person(&mut self, folder: &Path, name: u16, addresses: &[u16]) -> Result<String, Failure> {
        let address = Some(self.text(folder, addresses)?).filter(|address| address.contains('@'));
        Ok(person(&self.text(folder, &[name])?, &address.unwrap_or_default()))
    }
}

fn decode(bytes: &[u8], encoding: Option<&'static Encoding>) -> Result<String, Failure> {
    let is_utf8 = !bytes.is_ascii() && str::from_utf8(bytes).is_ok();
    let encoding = encoding.filter(|_| !is_utf8).unwrap_or(encoding_rs::UTF_8);
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    Ok(text.ok_or_else(|| broken(format_args!("its text is not valid {}", encoding.name())))?.into_owned())
}
