//! Web pages: parsed as a browser parses them, and written as Markdown.

mod grid;
mod markdown;
mod page;
mod parser;
mod price;
mod roles;
mod selector;

pub use grid::{GridRow, lay_out};
pub(crate) use markdown::whole_page_markdown;
pub use markdown::{Style, markdown};
pub use page::{Node, Page};
pub use price::{
    CURRENCY, WAS_AND_NOW, currency_in, current_price_text, has_digit, is_named_price, is_price, price_text,
};
pub use roles::{image_in, is_frame, is_hidden, link_in};
pub use selector::check_selector;
