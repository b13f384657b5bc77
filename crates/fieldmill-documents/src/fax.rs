//! The pages of a TIFF that are compressed as a fax is, of which the image library reads only some.

use std::io::Cursor;

use hayro_ccitt::{DecodeSettings, EncodingMode};
use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage};
use tiff::decoder::Decoder;
use tiff::decoder::ifd::Value;
use tiff::tags::Tag;

/// An A0 sheet at 300 dots an inch has fewer.
const MAX_PIXELS: u64 = 150_000_000;
const T4_OPTIONS: Tag = Tag::Unknown(292);

type Error = Box<dyn std::error::Error>;

struct Rows {
    pixels: Vec<u8>,
    width: u32,
}

impl hayro_ccitt::Decoder for Rows {
    fn push_row(&mut self, changes: &[u32]) {
        let (start, mut shade) = (self.pixels.len(), u8::MAX);
        for end in changes.iter().chain([&self.width]) {
            self.pixels.resize(start + *end.min(&self.width) as usize, shade);
            shade = !shade;
        }
    }
}

/// The first page of a TIFF, or `None` if it is compressed in another way.
pub(crate) fn first_page(file: &[u8]) -> Result<Option<DynamicImage>, Error> {
    let mut tags = Decoder::new(Cursor::new(file))?;
    let (width, height) = tags.dimensions()?;
    let mut number = |tag| tags.find_tag_unsigned::<u32>(tag).ok().flatten();
    let compression = number(Tag::Compression);
    let encoding = match compression {
        Some(3) if number(T4_OPTIONS).is_some_and(|options| options & 1 == 1) => EncodingMode::Group3_2D,
        Some(2 | 3) => EncodingMode::Group3_1D,
        Some(4) => EncodingMode::Group4,
        _ => return Ok(None),
    };
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(format!("a page may have {MAX_PIXELS} pixels").into());
    }
    let (is_low_bit_first, is_inverted) =
        (number(Tag::FillOrder) == Some(2), number(Tag::PhotometricInterpretation) == Some(1));
    let (strip_rows, orientation) = (number(Tag::RowsPerStrip).unwrap_or(height), number(Tag::Orientation));

    let mut rows = Rows { pixels: Vec::new(), width };
    let mut rows_left = height;
    for (start, size) in
        tags.get_tag_u32_vec(Tag::StripOffsets)?.into_iter().zip(tags.get_tag_u32_vec(Tag::StripByteCounts)?)
    {
        if rows_left == 0 {
            break;
        }
        let strip = file.get(start as usize..start as usize + size as usize).ok_or("it is cut short")?;
        let strip: Vec<u8> =
            strip.iter().map(|byte| if is_low_bit_first { byte.reverse_bits() } else { *byte }).collect();
        let settings = DecodeSettings {
            columns: width,
            rows: strip_rows.clamp(1, rows_left),
            end_of_block: false,
            end_of_line: compression == Some(3),
            rows_are_byte_aligned: compression == Some(2),
            encoding,
            strict: false,
            cancel: None,
        };
        hayro_ccitt::decode(&strip, &mut rows, &settings).map_err(|error| error.to_string())?;
        rows_left -= settings.rows;
    }
    let mut page = GrayImage::from_raw(width, height, rows.pixels).ok_or("some of its lines are missing")?;
    if is_inverted {
        imageops::invert(&mut page);
    }
    // At a fax's standard resolution, a dot is twice as tall as it is wide.
    if let (Some(across), Some(down)) =
        (resolution(&mut tags, Tag::XResolution), resolution(&mut tags, Tag::YResolution))
        && across > 1.5 * down
    {
        page = imageops::resize(&page, width, 2 * height, FilterType::Nearest);
    }
    let mut page = DynamicImage::from(page);
    if let Some(orientation) = orientation.and_then(|code| Orientation::from_exif(code.try_into().ok()?)) {
        page.apply_orientation(orientation);
    }
    Ok(Some(page))
}

fn resolution(tags: &mut Decoder<Cursor<&[u8]>>, tag: Tag) -> Option<f64> {
    match tags.find_tag(tag).ok()?? {
        Value::Rational(dots, units) => Some(f64::from(dots) / f64::from(units)),
        _ => None,
    }
}
