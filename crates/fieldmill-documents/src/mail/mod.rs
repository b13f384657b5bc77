//! E-mail: the headers that people see, the body, and each attachment.

mod mailbox;
mod mime;
mod outlook;
mod parts;
#[cfg(test)]
mod tests;

pub use mailbox::Mailbox;
pub(crate) use mailbox::append_mailbox;
pub(crate) use mime::append_eml;
pub(crate) use outlook::{append_outlook, is_outlook};
