//! Files as people save them.

mod table;
mod text;
mod workbook;
