//! The HTTP API, its console, and the MCP server. Each drives the same engine and fleet as the command line.

mod api;
mod console;
mod error;
mod extraction;
mod guard;
mod mcp;

pub use api::{App, openapi, router};
pub use guard::ServerSettings;
pub use mcp::serve_mcp;
