//! TIFF and BMP images, which are turned into images that a model takes. A TIFF from a scanner has many pages.

use std::io::Cursor;

use fieldmill_core::Failure;
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use crate::error::{damaged, too_large};
use crate::reader::Reader;
use crate::tiff_page;

/// Providers scale a larger image down, and some refuse it.
const MAX_SIDE_PIXELS: u32 = 4000;
const MAX_PAGES: usize = 500;
/// A PNG that is larger than this is a photograph or a noisy scan, which JPEG holds in far fewer bytes.
const MAX_PNG_BYTES: usize = 1024 * 1024;
const JPEG_QUALITY: u8 = 85;

fn unreadable(error: impl std::fmt::Display) -> Failure {
    damaged(format_args!("the image cannot be read: {error}"))
}

pub(crate) fn append(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    if bytes.starts_with(b"BM") {
        return add_image(reader, "an image", decode(bytes).map_err(unreadable)?);
    }
    // The image decoder reads only the page that the header points to, so the header is pointed to each in turn.
    let mut file = bytes.to_vec();
    for (offset, number) in page_offsets(bytes)?.into_iter().zip(1..) {
        match &file[..4] {
            b"II*\0" => file[4..8].copy_from_slice(&(offset as u32).to_le_bytes()),
            b"MM\0*" => file[4..8].copy_from_slice(&(offset as u32).to_be_bytes()),
            _ => return Err(unreadable("save it as a plain TIFF")),
        }
        reader.parsed.page_starts.push(reader.parsed.text.len());
        let page = match tiff_page::first(&file).map_err(unreadable)? {
            Some(page) => page,
            None => decode(&file).map_err(unreadable)?,
        };
        add_image(reader, &format!("page {number}"), page)?;
    }
    Ok(())
}

fn page_offsets(bytes: &[u8]) -> Result<Vec<u64>, Failure> {
    let mut decoder = tiff::decoder::Decoder::new(Cursor::new(bytes)).map_err(unreadable)?;
    let mut offsets = Vec::new();
    loop {
        offsets.push(decoder.ifd_pointer().ok_or_else(|| unreadable("it has no page"))?.0);
        if !decoder.more_images() {
            return Ok(offsets);
        } else if offsets.len() == MAX_PAGES {
            return Err(too_large(format_args!("a TIFF may have {MAX_PAGES} pages: split it")));
        }
        decoder.next_image().map_err(unreadable)?;
    }
}

fn add_image(reader: &mut Reader, what: &str, image: DynamicImage) -> Result<(), Failure> {
    let (media_type, converted) = encode(image).map_err(unreadable)?;
    reader.add_scan(what, media_type, converted)
}

fn decode(bytes: &[u8]) -> Result<DynamicImage, ImageError> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn encode(mut image: DynamicImage) -> Result<(&'static str, Vec<u8>), ImageError> {
    if image.width().max(image.height()) > MAX_SIDE_PIXELS {
        image = image.thumbnail(MAX_SIDE_PIXELS, MAX_SIDE_PIXELS);
    }
    let mut converted = Vec::new();
    image.write_to(Cursor::new(&mut converted), ImageFormat::Png)?;
    if converted.len() <= MAX_PNG_BYTES {
        return Ok(("image/png", converted));
    }
    converted.clear();
    JpegEncoder::new_with_quality(&mut converted, JPEG_QUALITY).encode_image(&image.into_rgb8())?;
    Ok(("image/jpeg", converted))
}
