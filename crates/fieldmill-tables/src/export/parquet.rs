//! Parquet, a bounded group of rows at a time.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type as Field, TypePtr};
use serde_json::Value;

use super::Sink;
use super::decimal::MAX_DIGITS;
use super::layout::{Column, Type, text};

const GROUP_BYTES: usize = 32 * 1024 * 1024;

pub(super) struct Parquet<'a, W: Write + Send> {
    writer: SerializedFileWriter<W>,
    columns: &'a [Column],
    buffers: Vec<Buffer>,
    bytes: usize,
}

/// One column's values that are not null, and the levels that say where they stand.
#[derive(Default)]
struct Buffer {
    values: Vec<Value>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

fn field(name: &str, kind: &Type) -> Result<TypePtr> {
    let (physical, logical) = match kind {
        Type::List(item) => {
            let list = Field::group_type_builder("list")
                .with_repetition(Repetition::REPEATED)
                .with_fields(vec![field("element", item)?]);
            let group = Field::group_type_builder(name)
                .with_repetition(Repetition::OPTIONAL)
                .with_converted_type(ConvertedType::LIST);
            return group.with_fields(vec![Arc::new(list.build()?)]).build().map(Arc::new);
        }
        Type::Integer => (Physical::INT64, None),
        Type::Number => (Physical::DOUBLE, None),
        Type::Decimal(digits) => {
            return Field::primitive_type_builder(name, Physical::FIXED_LEN_BYTE_ARRAY)
                .with_repetition(Repetition::OPTIONAL)
                .with_converted_type(ConvertedType::DECIMAL)
                .with_length(size_of::<i128>() as i32)
                .with_precision(MAX_DIGITS as i32)
                .with_scale(digits.fraction as i32)
                .build()
                .map(Arc::new);
        }
        Type::Boolean => (Physical::BOOLEAN, None),
        Type::Date => (Physical::INT32, Some(LogicalType::Date)),
        Type::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Type::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        Type::Text | Type::Unknown => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    Field::primitive_type_builder(name, physical)
        .with_repetition(Repetition::OPTIONAL)
        .with_logical_type(logical)
        .build()
        .map(Arc::new)
}

impl Buffer {
    /// Adds a value, and returns roughly how many bytes it takes in the buffer.
    fn push(&mut self, value: Value, definition: i16, repetition: i16) -> usize {
        let bytes = size_of::<Value>() + value.as_str().map_or(0, str::len);
        self.definitions.push(definition + i16::from(!value.is_null()));
        self.repetitions.push(repetition);
        self.values.extend(Some(value).filter(|value| !value.is_null()));
        bytes
    }

    fn write(self, column: &mut ColumnWriter<'_>, kind: &Type) -> Result<usize> {
        fn each<T>(values: Vec<Value>, read: impl Fn(Value) -> Option<T>) -> Vec<T> {
            values.into_iter().filter_map(read).collect()
        }
        let (is_list, kind) = if let Type::List(item) = kind { (true, &**item) } else { (false, kind) };
        let values = self.values;
        let definitions = Some(&self.definitions[..]);
        let repetitions = is_list.then_some(&self.repetitions[..]);
        let day = |value: Value| {
            Some((value.as_str()?.parse::<jiff::civil::Date>().ok()? - jiff::civil::date(1970, 1, 1)).get_days())
        };
        let whole = |value: Value| {
            value.as_i64().or_else(|| Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_microsecond()))
        };
        match column {
            ColumnWriter::BoolColumnWriter(column) => {
                column.write_batch(&each(values, |value| value.as_bool()), definitions, repetitions)
            }
            ColumnWriter::Int32ColumnWriter(column) => column.write_batch(&each(values, day), definitions, repetitions),
            ColumnWriter::Int64ColumnWriter(column) => {
                column.write_batch(&each(values, whole), definitions, repetitions)
            }
            ColumnWriter::DoubleColumnWriter(column) => {
                column.write_batch(&each(values, |value| value.as_f64()), definitions, repetitions)
            }
            ColumnWriter::ByteArrayColumnWriter(column) => column.write_batch(
                &each(values, |value| Some(ByteArray::from(text(value).into_bytes()))),
                definitions,
                repetitions,
            ),
            ColumnWriter::FixedLenByteArrayColumnWriter(column) => {
                let Type::Decimal(digits) = kind else { unreachable!("only decimals have a fixed length") };
                let bytes = |value: Value| Some(digits.unscaled(&value)?.to_be_bytes().to_vec().into());
                column.write_batch(&each(values, bytes), definitions, repetitions)
            }
            _ => unreachable!("no field has another physical type"),
        }
    }
}

impl<'a, W: Write + Send> Parquet<'a, W> {
    pub fn new(out: W, columns: &'a [Column]) -> Result<Self> {
        let fields = columns.iter().map(|column| field(&column.name, &column.kind)).collect::<Result<_>>()?;
        let schema = Field::group_type_builder("results").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?;
        Ok(Self { writer, columns, buffers: columns.iter().map(|_| Buffer::default()).collect(), bytes: 0 })
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for (buffer, Column { kind, .. }) in self.buffers.iter_mut().zip(self.columns) {
            let mut column = group.next_column()?.expect("each field is one column");
            std::mem::take(buffer).write(column.untyped(), kind)?;
            column.close()?;
        }
        self.bytes = 0;
        group.close().map(drop)
    }
}

impl<W: Write + Send> Sink for Parquet<'_, W> {
    fn write(&mut self, cells: Vec<Value>) -> io::Result<()> {
        for ((value, buffer), Column { kind, .. }) in cells.into_iter().zip(&mut self.buffers).zip(self.columns) {
            self.bytes += match (kind, value) {
                (_, Value::Null) => buffer.push(Value::Null, 0, 0),
                (Type::List(_), Value::Array(items)) if items.is_empty() => buffer.push(Value::Null, 1, 0),
                (Type::List(_), Value::Array(items)) => {
                    items.into_iter().enumerate().map(|(index, item)| buffer.push(item, 2, i16::from(index > 0))).sum()
                }
                (Type::Json, value) => buffer.push(value.to_string().into(), 0, 0),
                (_, value) => buffer.push(value, 0, 0),
            };
        }
        Ok(if self.bytes >= GROUP_BYTES { self.write_group() } else { Ok(()) }?)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.bytes > 0 {
            self.write_group()?;
        }
        Ok(self.writer.close().map(drop)?)
    }
}
