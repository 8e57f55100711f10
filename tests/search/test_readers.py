import csv
import io
import random
import zipfile
from datetime import datetime

import docx
import openpyxl
import pptx
import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from teamwright.search.readers import Unreadable, read


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def word_file():
    document = docx.Document()
    document.add_heading("Leave", 1)
    document.add_heading("Holiday", 2)
    document.add_paragraph("Staff get ").add_run("27 days.").bold = True
    document.add_heading("Rates", 2)
    table = document.add_table(2, 2)
    for position, text in enumerate(["Grade", "Days", "A", "30"]):
        table.cell(*divmod(position, 2)).text = text
    return saved(document.save)


def workbook(far_cells=0):
    book = openpyxl.Workbook()
    book.active.title = "Prices"
    for row in (["Price list"], [], ["Item", "Price", "Tax", "From"], ["Kettle", 59.9, 0.19, datetime(2025, 3, 1)]):
        book.active.append(row)
    book.active["C4"].number_format = "0%"
    for row in range(far_cells):
        book.active.cell(row + 5, 16_000, 1)
    return saved(book.save)


def slides():
    deck = pptx.Presentation()
    for title in ("Welcome", "Targets"):
        slide = deck.slides.add_slide(deck.slide_layouts[0])
        slide.shapes.title.text = title
    slide.notes_slide.notes_text_frame.text = "Mention June."
    return saved(deck.save)


def pdf(*texts, password=None):
    writer = PdfWriter()
    font = DictionaryObject(
        {NameObject("/Subtype"): NameObject("/Type1"), NameObject("/BaseFont"): NameObject("/Courier")}
    )
    for text in texts:
        page = writer.add_blank_page(200, 200)
        page["/Resources"][NameObject("/Font")] = DictionaryObject({NameObject("/F"): font})
        content = DecodedStreamObject()
        content.set_data(f"BT /F 9 Tf ({text}) Tj ET".encode())
        page.replace_contents(content.flate_encode())
    if password:
        writer.encrypt(password)
    return saved(writer.write)


def archive(name, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as written:
        written.writestr(name, data)
    return file.getvalue()


def located(name, data):
    document = read(name, data)
    passages = list(document.passages())
    assert all(document.text.startswith(passage.text, passage.offset) for passage in passages)
    return [(passage.place, passage.text) for passage in passages]


def test_office_files_name_their_headings_sheets_and_slides():
    assert located("a.docx", word_file()) == [
        ({"heading": "Leave > Holiday"}, "# Leave\n\n## Holiday\n\nStaff get 27 days."),
        ({"heading": "Leave > Rates"}, "## Rates\n\nGrade | Days\nA | 30"),
    ]
    columns = "Item | Price | Tax | From"
    assert located("no suffix", workbook()) == [
        ({"sheet": "Prices", "columns": columns}, f"Price list\n{columns}\nKettle | 59.9 | 19% | 2025-03-01")
    ]
    assert located("a.pptx", slides()) == [({"slide": 1}, "Welcome"), ({"slide": 2}, "Targets\n\nMention June.")]


def test_a_pdf_names_its_pages_and_those_without_text():
    data = pdf("One", "", "Three")
    assert located("a.pdf", data) == [({"page": 1}, "One"), ({"page": 3}, "Three")]
    assert read("a.pdf", data).gap.endswith("may be scans: 2.")


def test_a_table_names_its_columns_despite_titles_commas_and_a_stray_nul():
    table = 'Report;;\nitem;price;note\nKettle;59,90;"big, red, new, hot"\0\n'
    assert located("a.csv", table.encode()) == [({"columns": "item | price | note"}, table[:-2])]


@pytest.mark.parametrize(
    ("rows", "header"),
    [
        ([["Item", "Colours"], ["Kettle", "red, green, blue, black; white"]], "Item | Colours"),
        ([["Item", "Price\nin €"], ["Kettle", "1"]], "Item | Price in €"),
        ([["Area", "Q1", "", "Q2", ""], ["", *"ABAB"], ["N", *"1234"]], "Area | Q1 |  | Q2\n | A | B | A | B"),
        ([["", "Q1", "", "Q2", ""], ["Area", *"ABAB"], ["N", *"1234"]], " | Q1 |  | Q2\nArea | A | B | A | B"),
        ([["Made by", "Ann"], [*"ABCDE"], [*"12345"]], "A | B | C | D | E"),
        ([["", "A", "B"], ["x", "y", "z"]], " | A | B"),
    ],
)
def test_a_header_is_found_by_its_cells(rows, header):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    assert located("a.xlsx", saved(book.save))[0][0]["columns"] == header
    for mark in ",;\t":
        csv.writer(table := io.StringIO(), delimiter=mark).writerows(rows)
        assert located("a.csv", table.getvalue().encode())[0][0]["columns"] == header


def test_hidden_sheets_and_slides_are_left_out():
    book = openpyxl.load_workbook(io.BytesIO(workbook()))
    for state in ("hidden", "veryHidden"):
        sheet = book.create_sheet(state)
        sheet.append(["Margin"])
        sheet.sheet_state = state
    assert read("a.xlsx", saved(book.save)).text == read("a.xlsx", workbook()).text
    deck = pptx.Presentation(io.BytesIO(slides()))
    deck.slides[1].element.set("show", "0")
    assert read("a.pptx", saved(deck.save)).text == "[Slide 1]\nWelcome"
    deck.slides[0].element.set("show", "false")
    with pytest.raises(Unreadable, match="hidden"):
        read("a.pptx", saved(deck.save))


def test_hidden_text_in_word_is_left_out():
    document = docx.Document()
    paragraph = document.add_paragraph("The kettle ")
    paragraph.add_run("(we pay 12) ").font.hidden = True
    paragraph.add_run("costs ")
    paragraph.add_run("59.").font.hidden = False
    assert read("a.docx", saved(document.save)).text == "The kettle costs 59."


def test_a_formula_that_was_never_calculated_is_named():
    book = openpyxl.Workbook()
    book.active.append([2, "=A1*2"])
    assert "no saved result" in read("a.xlsx", saved(book.save)).gap
    assert not read("a.xlsx", workbook()).gap


@pytest.mark.parametrize(("label", "encoding", "text"), [("ISO-8859-1", "cp1252", "5 €"), ("gb2312", "gbk", "朱镕基")])
def test_a_page_is_decoded_as_browsers_do(label, encoding, text):
    assert read("a.html", f'<meta charset="{label}">{text}'.encode(encoding)).text == text


def test_markdown_and_html_name_their_headings():
    text = "---\ntitle: x\n---\n\nSetup\n=====\n\n```\n# no heading\n```\n## Keys ##\nSet one.\n# Use\nRun it."
    headings = [place.get("heading") for place, _ in located("a.md", text.encode())]
    assert headings == [None, "Setup", "Setup > Keys", "Use"]
    assert located("a.HTML", b"<h2>Fees</h2><script>x</script>None.") == [({"heading": "Fees"}, "## Fees\n\nNone.")]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *[("cp1252", text) for text in ("café", "It\u2019s £5", "Não há devolução", "José Muñoz,São Paulo", "Größe")],
        ("gbk", "顾客可以在收到商品后三十天内申请退货。"),
        ("cp1251", "Покупатель может вернуть товар в течение тридцати дней."),
        *[("cp1252", text) for text in ("INFORMAÇÃO", "çà et là", "5 × 3 à 20°", "Það er þá")],  # noqa: RUF001
        *[("gbk", text) for text in ("退货", "姓名,价格\n张三,59", "运费由本店承担。")],
        *[("cp1251", text) for text in ("Нет", "Привет, мир", "Итого: 5 шт.")],
        ("cp949", "반품은 30일 이내에 가능합니다."),
        ("shift_jis", "お客様は商品到着後三十日以内に返品できます。"),
        *[(encoding, "# coding: latin1 😀 é") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")],
    ],
)
def test_text_is_decoded(encoding, text):
    assert read("a.txt", f"{text}\r\n".encode(encoding)).text == f"{text}\n"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp932", "商品は到着後三十日以内に返品できます。送料はお客様のご負担となります。"),
        ("big5", "顧客可以在收到商品後三十天內申請退貨\uff0c運費由本店負擔。"),
        ("cp1251", "Цена;59"),
        ("cp1253", "Μπορείτε να επιστρέψετε το προϊόν μέσα σε τριάντα ημέρες."),  # noqa: RUF001
        ("cp1255", "ניתן להחזיר את המוצר תוך שלושים יום מיום הקנייה."),
        ("cp1256", "يمكن إرجاع المنتج خلال ثلاثين يوما من تاريخ الشراء."),
    ],
)
def test_a_short_file_is_read_rightly_or_its_doubt_is_named(encoding, text):
    for length in range(3, len(text) + 1):
        document = read("a.txt", text[:length].encode(encoding))
        assert document.text == text[:length] or "Save it as UTF-8" in document.gap
    document = read("a.txt", text.encode(encoding), charset=encoding)
    assert (document.text, document.gap) == (text, "")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Jeżeli towar jest uszkodzony, można go zwrócić w ciągu trzydziestu dni od złożenia zamówienia."),
        ("cp1250", "Zboží můžete vrátit do třiceti dnů."),
        ("cp1250", "A termék harminc napon belül visszaküldhető."),
        ("cp1254", "Ürünü otuz gün içinde değiştirebilirsiniz."),
    ],
)
def test_other_latin_text_does_not_pass_for_western(encoding, text):
    assert "Save it as UTF-8" in read("a.txt", text.encode(encoding)).gap
    assert not read("a.txt", "Crème brûlée à £5, señor. Não há opções.".encode("cp1252")).gap


@pytest.mark.parametrize(
    "text",
    [
        "He said “I\u2019m…” and left the café. It\u2019s fine.",
        "Il est «\xa0expédié\xa0»\xa0!",
        "La città è più bella, e avrà la stessa dimensione.\n" * 20 + "Le vocali: àèìòù.",
        "Ange när lösenordet ändrades, och vem som är ansvarig för det.\n" * 20 + "Datum: ÅÅÅÅ-MM-DD",
        "The café pours 5 cm³ of syrup into each cup.",
    ],
)
def test_punctuation_or_one_run_of_accents_leaves_a_file_western(text):
    document = read("a.txt", text.encode("cp1252"))
    assert (document.text, document.gap) == (text, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", ["L\u2019article défectueux a été expédié", "顾客可以申请退货"])
def test_a_stray_byte_spoils_only_itself_and_is_named(encoding, text):
    document = read("a.txt", text.encode(encoding) + b" caf\xe9")
    assert document.text == f"{text} caf\ufffd" and "not UTF-8" in document.gap
    assert "not UTF-8" in read("a.txt", "A café, and a ".encode(encoding) + b"caf\xe9").gap


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pdf(""), "may be a scan"),
        (lambda: pdf("Secret", password="x"), "needs a password"),
        (lambda: pdf("a" * 11_000_000), "would grow past"),
        (lambda: archive("word/document.xml", bytes(65_000_000)), "would grow past 64,000,000"),
        (lambda: archive("_rels/.rels", '<!DOCTYPE a [<!ENTITY b "c">]><a/>'.encode("utf-16")), "entities"),
        (lambda: archive("notes.txt", "Hello"), "not DOCX"),
        (lambda: workbook(far_cells=1300), "over 20,000,000"),
        (lambda: word_file()[:5000], "damaged"),
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "older Office format"),
        (lambda: b"\x89PNG\0", "not text"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(make, message):
    with pytest.raises(Unreadable, match=message):
        read("file", make())


def test_a_damaged_file_is_read_or_refused():
    chance, refused = random.Random(1), 0
    for data in [word_file(), workbook(), slides(), pdf("One")] * 10:
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] ^= 0xFF
        try:
            read("file", bytes(damaged)).text.encode()
        except Unreadable:
            refused += 1
    assert 0 < refused < 40
