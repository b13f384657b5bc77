//! What the end-to-end tests, the benchmarks and the demo share. None of it ships.

mod amqp;
pub mod chaos;
mod chromium;
mod fake;
pub mod files;
pub mod ledger;
mod mcp;
mod process;
mod project;
mod services;
pub mod stored;
mod web;

pub use amqp::{Amqp, Received};
pub use chromium::Chromium;
pub use fake::{Act, Api, BatchPlan, Bill, Call, Fake, Finish, Limits};
pub use mcp::Mcp;
pub use process::{Process, eventually, free_port, http, http_get};
pub use project::{Finished, Project, TICKET_EXTRACTOR, WorkerProcess};
pub use services::{Addresses, Rabbit, Redis};
pub use web::{Server, Site, Visit};
