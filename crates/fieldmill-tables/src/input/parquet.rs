//! Parquet files.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;

use jiff::Timestamp;
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::{Map, Value};

use super::flow::{Flow, damaged};
use super::piece::Visit;
use super::{Columns, Piece, RowKind};

pub(super) fn split(name: &str, file: File, columns: &Columns, visit: Visit<'_>) -> Flow {
    let reader = SerializedFileReader::new(file).map_err(damaged)?;
    let types = reader.metadata().file_metadata().schema().get_fields();
    columns.check(&types.iter().map(|column| column.name()).collect::<Vec<_>>()).map_err(io::Error::other)?;
    for (row, line) in reader.get_row_iter(None).map_err(damaged)?.zip(1..) {
        let cells = row.map_err(damaged)?.into_columns().into_iter().zip(types);
        let cells: Map<_, _> = cells.map(|((name, cell), column)| (name, value(cell, column))).collect();
        let bytes = serde_json::to_vec(&cells)?;
        if visit(Piece::Row { file: name, line, bytes: &bytes, kind: RowKind::Parquet }).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Converts a cell to the value that its writer meant. The Parquet reader's own JSON would give Base64, nanoseconds or
/// a widened float.
fn value(cell: Field, column: &Type) -> Value {
    let meant = match (&cell, column.get_basic_info().logical_type_ref()) {
        (Field::Bytes(bytes), None) => bytes.as_utf8().ok().map(Value::from),
        (Field::Float(number), _) => number.to_string().parse::<f64>().ok().map(Value::from),
        (Field::Long(nanos), Some(LogicalType::Timestamp(time))) if time.unit == TimeUnit::NANOS => {
            let instant = Timestamp::from_nanosecond((*nanos).into()).ok().map(|instant| instant.to_string());
            instant.map(|text| if time.is_adjusted_to_u_t_c { text.into() } else { text.trim_end_matches('Z').into() })
        }
        _ => None,
    };
    meant.unwrap_or_else(|| cell.to_json_value())
}
