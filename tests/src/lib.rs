//! What the end-to-end tests, the benchmarks and the demo share. None of it ships.

mod amqp;
pub mod chaos;
mod fake;
mod process;
mod project;
mod services;

pub use amqp::{Amqp, Received};
pub use fake::{Act, Api, Bill, Call, Fake, Finish, Limits};
pub use process::{Process, eventually, free_port, http_get};
pub use project::{Finished, Project, TICKET_EXTRACTOR, WorkerProcess};
pub use services::{Addresses, Rabbit, Redis};
