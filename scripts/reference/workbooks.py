"""Makes fixtures/workbooks: one workbook as LibreOffice saves it in each format, and its CSV.

It needs `soffice`, openpyxl and msoffcrypto-tool.
"""

import shutil
import subprocess
import tempfile
from datetime import date, datetime, time
from pathlib import Path

from msoffcrypto.format.ooxml import OOXMLFile
from openpyxl import Workbook

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures/workbooks"
# Commas, double quotes, UTF-8, cells as they are shown, and the second sheet.
CSV = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,2"


def write_source(path: Path) -> None:
    book = Workbook()
    book.worksheets[0].title = "Read me"
    book.worksheets[0]["A1"] = "Exported from the shop"
    sheet = book.create_sheet("Orders")
    sheet["A1"] = "Orders, March"
    sheet.merge_cells("A1:H1")
    sheet.append([])
    sheet.append(["Code", "User message", "Day", "Sent", "At", "Paid", "Total", "Gift"])
    sheet.append(
        [
            "007",
            'Café, "open"\nlate',
            date(2024, 3, 1),
            datetime(2024, 3, 1, 9, 30),
            time(9, 5),
            12.5,
            "=0.1+0.2",
            True,
        ]
    )
    sheet.append([])
    sheet.append(
        [12345678901, "1/2", date(1999, 12, 31), datetime(2024, 2, 29, 23, 59, 59), None, -3, "=F6*2", False]
    )
    sheet.append(["1e5", '=UPPER("ok")&" 空"', None, None, None, None, "=1/0", None])
    for row in (4, 6):
        for column, code in {"C": "yyyy-mm-dd", "D": 'yyyy-mm-dd"T"hh:mm:ss', "E": "hh:mm:ss"}.items():
            sheet[f"{column}{row}"].number_format = code
    returns = book.create_sheet("Returns")
    returns.append(["User message"])
    returns.append(["Too small"])
    book.save(path)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "orders.xlsx"
        write_source(source)
        shutil.copy(source, FIXTURES / "uncomputed.xlsx")
        for kind in ("xlsx", "xls", "ods", CSV):
            profile = f"-env:UserInstallation=file://{folder}/profile"
            subprocess.run(
                ["soffice", profile, "--convert-to", kind, "--outdir", str(FIXTURES), str(source)], check=True
            )
    (FIXTURES / "orders-Orders.csv").replace(FIXTURES / "orders.csv")
    with (
        (FIXTURES / "orders.xlsx").open("rb") as plain,
        (FIXTURES / "encrypted.xlsx").open("wb") as encrypted,
    ):
        OOXMLFile(plain).encrypt("secret", encrypted)


if __name__ == "__main__":
    main()
