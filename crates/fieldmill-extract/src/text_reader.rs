//! A document that is not a web page.

use fieldmill_core::{Answerer, ErrorTag, Failure, PageOptions, ParsedDocument, Reading};

use crate::ranking;

pub fn read_text<'a>(parsed: ParsedDocument<'a>, options: &PageOptions) -> Result<Reading<'a>, Failure> {
    let refuse = |problem: &str| Err(Failure::new(ErrorTag::InputValidationError, problem));
    if options.needs_page() {
        if parsed.text.starts_with('{') && parsed.text.contains("\"url\"") {
            return refuse(
                "a row's `url` is fetched only if the row has no other keys than a job's: name the others with --keep",
            );
        }
        return refuse("this mode or `selector` needs an HTML page, and the document is not one");
    }
    if options.mode().strategy().answerer != Answerer::Passages {
        return Ok(ranking::cut_to_query(parsed, options).into());
    }
    if !parsed.scans.is_empty() {
        return refuse("the document has scans, which only a model can read");
    }
    Ok(Reading::Passages(ranking::passages_of(&parsed.text, options)))
}
