//! Telling what a file is.

use std::sync::LazyLock;

use regex::Regex;

const OFFICE_ENDINGS: [&str; 12] =
    ["doc", "odt", "rtf", "ppt", "pptx", "odp", "xls", "xlsx", "xlsm", "xlsb", "ods", "docm"];
const IMAGE_ENDINGS: [&str; 8] = ["png", "jpg", "jpeg", "gif", "webp", "tif", "tiff", "bmp"];
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// Word, Excel, PowerPoint and Outlook all used this container.
const COMPOUND_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
const RTF_SIGNATURE: &[u8] = br"{\rtf";

static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let tags = "!doctype html|html|head|body|div|p|table|ul|ol|dl|h[1-6]|section|article|main|header|nav|span|script|meta|title|a href";
    Regex::new(&format!(r"(?s)^(?:[ \t\r\n]|<\?xml[^>]*>|<!--.*?-->)*<(?i-u:{tags})[ \t\r\n>=]"))
        .expect("the pattern is valid")
});

pub fn looks_like_html(text: &str) -> bool {
    let text = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    text.starts_with('<') && OPENING.is_match(text)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Html,
    Pdf,
    /// A text, a presentation, a workbook or an Outlook message. Only opening it tells which.
    Office,
    Mail,
    Mailbox,
    Zip,
    /// An image that models take as it is, with its media type.
    Image(&'static str),
    /// A TIFF or BMP image, which no model takes.
    Bitmap,
    /// A format that cannot be read, with a name for it.
    Unreadable(&'static str),
}

impl Format {
    /// Detects the format from the bytes if possible, and otherwise from the file extension or the server's
    /// `content_type`.
    pub fn of(name: &str, content_type: Option<&str>, bytes: &[u8]) -> Self {
        let ending = name.rsplit_once('.').map(|(_, ending)| ending.to_lowercase()).unwrap_or_default();
        let is = |endings: &[&str], media: &str| {
            content_type
                .map_or_else(|| endings.contains(&ending.as_str()), |given| given.to_lowercase().contains(media))
        };
        let head = &bytes[..bytes.len().min(1024)];
        if head.starts_with(ZIP_SIGNATURE) {
            // Many programs save their documents as archives, whose members would only mislead.
            return if ending == "zip" || is(&[""], "zip") { Self::Zip } else { Self::Office };
        } else if head.starts_with(COMPOUND_SIGNATURE) || head.starts_with(RTF_SIGNATURE) {
            return Self::Office;
        }
        // Text can start with the two letters that mark a bitmap or a program.
        let is_binary = head.contains(&0) || head.starts_with(b"%PDF");
        match infer::get(bytes).filter(|_| is_binary).map(|kind| (kind.extension(), kind.mime_type())) {
            Some(("pdf", _)) => Self::Pdf,
            Some(("png" | "jpg" | "gif" | "webp", media_type)) => Self::Image(media_type),
            Some(("tif" | "bmp", _)) => Self::Bitmap,
            Some((kind, _)) if !["html", "xml"].contains(&kind) && encoding_rs::Encoding::for_bom(bytes).is_none() => {
                Self::Unreadable(kind)
            }
            _ if is(&["pdf"], "application/pdf") => Self::Pdf,
            _ if is(&["zip"], "application/zip") => Self::Zip,
            _ if is(&IMAGE_ENDINGS, "image/") => Self::Unreadable("damaged image"),
            _ if is(&["eml", "mht", "mhtml"], "message/rfc822") => Self::Mail,
            _ if is(&["mbox"], "application/mbox") => Self::Mailbox,
            _ if is(&["html", "htm", "xhtml"], "html") || looks_like_html(&String::from_utf8_lossy(head)) => Self::Html,
            // Web applications export a page with its pictures, as mail holds them, under Word's or Excel's ending.
            _ if OFFICE_ENDINGS.contains(&&*ending) && head.windows(13).any(|word| word == b"MIME-Version:") => {
                Self::Mail
            }
            _ if is(&OFFICE_ENDINGS, "officedocument") || is(&["docx", "msg"], "msword") => Self::Office,
            _ => Self::Text,
        }
    }

    /// A name under which [`of`](Self::of) gives the same bytes this format again.
    /// `None` if the format's parser is trusted with hostile input inside a worker.
    pub fn name_for_own_process(self) -> Option<&'static str> {
        match self {
            Self::Pdf => Some(".pdf"),
            Self::Office => Some(".docx"),
            Self::Mail => Some(".eml"),
            Self::Mailbox => Some(".mbox"),
            Self::Zip => Some(".zip"),
            Self::Bitmap => Some(".bmp"),
            Self::Text | Self::Html | Self::Image(_) | Self::Unreadable(_) => None,
        }
    }
}
