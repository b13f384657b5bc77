//! The engine on memory stores, with a scripted model and paused time.

mod calls;
mod local_run;
mod long_documents;
mod support;
