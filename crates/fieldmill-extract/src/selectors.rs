//! The CSS selectors that an extractor names.

use fieldmill_core::{Extractor, ExtractorError, PageOptions};
use fieldmill_documents::html::check_selector;

pub(crate) fn selectors<'a>(extractor: &'a Extractor, options: &'a PageOptions) -> Vec<String> {
    let mut selectors = Vec::from_iter(options.selector.clone());
    if let Some(schema) = extractor.output_schema() {
        schema.shapes().any(|_, shape| {
            selectors.extend(shape.selector.clone().filter(|selector| !selectors.contains(selector)));
            false
        });
    }
    selectors
}

/// Refuses an extractor whose `selector` or any `x-selector` is not CSS.
pub fn check_selectors(extractor: &Extractor) -> Result<(), ExtractorError> {
    let options = &extractor.definition().page;
    selectors(extractor, options).iter().try_for_each(|selector| {
        let key = if options.selector.as_ref() == Some(selector) { "selector" } else { "x-selector" };
        check_selector(selector).map_err(|problem| ExtractorError::new(key, problem))
    })
}
