//! Telling what a file is, and reading those that are not web pages.

use std::borrow::Cow;

use fieldmill_core::{ErrorTag, Failure, Material, Scan};

use crate::web::whole_page_markdown;
use crate::{decode_html, docx, looks_like_html, mail, pdf};

/// The most that Anthropic takes.
const MAX_IMAGE_BYTES: usize = 10 * 1024 * 1024;
pub(crate) const MAX_TEXT_BYTES: usize = 64 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Html,
    Pdf,
    Docx,
    Mail,
    Image(&'static str),
    /// With a name for it.
    Unreadable(&'static str),
}

impl Format {
    /// By the bytes where they tell, else by the name's ending or the server's `content_type`.
    pub fn of(name: &str, content_type: Option<&str>, bytes: &[u8]) -> Self {
        let ending = name.rsplit_once('.').map(|(_, ending)| ending.to_lowercase()).unwrap_or_default();
        let is = |endings: &[&str], media: &str| {
            content_type
                .map_or_else(|| endings.contains(&ending.as_str()), |given| given.to_lowercase().contains(media))
        };
        // Text can start with the two letters that mark a bitmap or a program.
        let head = &bytes[..bytes.len().min(1024)];
        let is_binary = head.contains(&0) || head.starts_with(b"%PDF") || head.starts_with(br"{\rtf");
        match infer::get(bytes).filter(|_| is_binary).map(|kind| (kind.extension(), kind.mime_type())) {
            Some(("pdf", _)) => Self::Pdf,
            Some(("docx", _)) => Self::Docx,
            Some(("zip", _)) if is(&["docx"], "wordprocessingml") => Self::Docx,
            Some(("png" | "jpg" | "gif" | "webp", media_type)) => Self::Image(media_type),
            Some((kind, _)) if !["html", "xml"].contains(&kind) && encoding_rs::Encoding::for_bom(bytes).is_none() => {
                Self::Unreadable(kind)
            }
            _ if is(&["pdf"], "application/pdf") => Self::Pdf,
            _ if is(&["docx"], "wordprocessingml") => Self::Docx,
            _ if is(&["png", "jpg", "jpeg", "gif", "webp"], "image/") => Self::Unreadable("damaged image"),
            _ if is(&["eml"], "message/rfc822") => Self::Mail,
            _ if is(&["html", "htm", "xhtml"], "html") || looks_like_html(&String::from_utf8_lossy(head)) => Self::Html,
            _ => Self::Text,
        }
    }

    /// Whether its parser is trusted with hostile input inside a worker.
    pub fn is_safe_in_process(self) -> bool {
        !matches!(self, Self::Pdf | Self::Docx | Self::Mail)
    }
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorTag::DocumentError, cause.to_string())
}

pub(crate) fn too_large(what: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorTag::DocumentTooLargeError, what.to_string())
}

pub fn read_file(format: Format, bytes: &[u8]) -> Result<Material<'static>, Failure> {
    let mut material = Material::default();
    append(&mut material, format, bytes)?;
    Ok(material)
}

/// Adds a file to `material`, which may hold the e-mail that it came with.
pub(crate) fn append(material: &mut Material<'static>, format: Format, bytes: &[u8]) -> Result<(), Failure> {
    match format {
        Format::Text => write(material, text_of(bytes)?.trim_end()),
        Format::Html => write(material, &whole_page_markdown(&decode_html(bytes, None))?),
        Format::Pdf => pdf::append(material, bytes),
        Format::Docx => docx::append(material, bytes),
        Format::Mail => mail::append(material, bytes),
        Format::Image(_) if bytes.len() > MAX_IMAGE_BYTES => {
            Err(too_large(format_args!("an image may take {MAX_IMAGE_BYTES} bytes: make it smaller")))
        }
        Format::Image(media_type) => add_scan(material, "an image", media_type, bytes.to_vec()),
        Format::Unreadable(kind) => Err(damaged(format_args!(
            "this file ({kind}) cannot be read: give a PDF, DOCX, EML, HTML or text file, or a PNG, JPEG, GIF or WebP image"
        ))),
    }
}

fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, Failure> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if has_errors || text.contains('\0') { Err(damaged("not UTF-8 text: save it as UTF-8")) } else { Ok(text) }
}

pub(crate) fn write(material: &mut Material<'static>, text: &str) -> Result<(), Failure> {
    if material.text.len() + text.len() > MAX_TEXT_BYTES {
        return Err(too_large(format_args!("the document holds more than {MAX_TEXT_BYTES} bytes of text: split it")));
    }
    material.text.to_mut().push_str(&text.replace("\r\n", "\n"));
    Ok(())
}

pub(crate) fn add_scan(
    material: &mut Material<'static>,
    what: &str,
    media_type: &str,
    bytes: Vec<u8>,
) -> Result<(), Failure> {
    material.scans.push(Scan { at: material.text.len(), media_type: media_type.into(), bytes });
    write(material, &format!("[Here stands {what}, which is attached.]\n"))
}
