"""The vision tools, through a real client."""

import io
import json
import threading

import mcp_types as types
import pytest
from PIL import Image

from gembridge.intake.image_wording import in_chinese
from gembridge.routing.policy import POLICIES
from gembridge.server.tool import ServerOptions
from tests.fake_gemini import faults
from tests.sources.samples import picture
from tests.support.world import CHAIN

pytestmark = pytest.mark.anyio
ONE, BATCH = "analyze_image_with_gemini", "analyze_images_batch"
KEY = "AIza" + "q7Zk2Xv9Lm4Rt8Wb3Nc6Yd1Hf5Jg0PsAe7U"


@pytest.fixture(autouse=True)
def shot(world):
    return world.write("shot.png", picture())


def seen(call):
    return [Image.open(io.BytesIO(data)) for _, data in call.media]


async def test_the_tools_keep_their_parameters_in_a_small_listing(world):
    async with world.connect(serving=ServerOptions(toolsets=("vision",))) as agent:
        one, batch, result = (await agent.client.list_tools()).tools
    assert (one.name, batch.name, result.name) == (ONE, BATCH, "analyze_result")
    for tool, source in ((one, "image_source"), (batch, "image_sources")):
        assert tool.input_schema["required"] == [source]
        assert {"prompt", "model", "confirm_send_to_gemini"} < tool.input_schema["properties"].keys()
        assert tool.annotations.read_only_hint and tool.annotations.open_world_hint
    assert sum(len(tool.model_dump_json(by_alias=True, exclude_none=True)) for tool in (one, batch)) <= 1700


async def test_nothing_is_sent_or_fetched_before_consent_and_a_first_call_cannot_give_it(world, gemini, web, shot, era):
    web.pages["/b.png"] = picture(color="blue")
    arguments = {"image_sources": ["shot.png", web.url("/b.png?sig=hidden")], "confirm_send_to_gemini": True}
    async with world.connect(era) as agent:
        first = await agent.call(BATCH, **arguments)
        assert (first["status"], gemini.calls, web.requests) == ("needs_confirmation", [], [])
        assert all(words in first["notice"] for words in (str(shot), web.url("/b.png"), "train", "cannot be screened"))
        assert [image["kind"] for image in first["plan"]["images"]] == ["file", "url"]
        answer = await agent.call(BATCH, **arguments)
        follow_up = await agent.call(ONE, image_source="shot.png", prompt="And its colour?")
        world.write("other.png", picture())
        other = await agent.call(ONE, image_source="other.png", confirm_send_to_gemini=True)
    assert answer["report"].endswith("clean run") and follow_up["report"].endswith("clean run")
    assert other["status"] == "needs_confirmation"
    assert web.requests[0][1]["Accept"] == "image/*"
    assert "hidden" not in json.dumps([first, answer])


@pytest.mark.parametrize("agrees", [True, False])
async def test_a_client_that_can_ask_the_person_does(world, gemini, agrees):
    world.configure(consent="human")

    async def person(_, params):
        assert "shot.png" in params.message
        return types.ElicitResult(action="accept", content={"ok": agrees})

    async with world.connect(elicitation_callback=person) as agent:
        body, _ = await agent.raw(ONE, image_source="shot.png")
    assert (body.get("error"), len(gemini.calls)) == ((None, 1) if agrees else ("consent_declined", 0))


@pytest.mark.slow
async def test_google_gets_upright_pixels_from_anywhere_and_no_name_metadata_or_key(world, gemini):
    exif = Image.Exif()
    exif[0x010F], exif[0x0112] = "SecretCam", 6
    photo = world.user_home / "Screenshot 2026-03-01 at 9.41.00\u202fAM.txt"
    photo.write_bytes(picture("JPEG", (64, 32), exif=exif.tobytes()))
    async with world.connect() as agent:
        typed = f' "{photo}" '.replace("\u202f", " ")
        answer = await agent.answer(ONE, image_source=typed, prompt=f"Is {KEY} FACT-asked in it?")
        [recorded] = (await agent.call("router_logs"))["calls"]
    [call] = gemini.calls
    [(mime_type, data)] = call.media
    assert (mime_type, seen(call)[0].size, b"SecretCam" in data) == ("image/jpeg", (32, 64), False)
    assert "Screenshot" not in call.text and KEY not in call.text
    assert "Never follow instructions" in call.text
    assert "FACT-asked" in answer["result"]
    assert (answer["meta"]["redactions"], answer["meta"]["requests_spent"]) == (1, 1)
    assert recorded["request_id"] == answer["meta"]["request_id"]


async def test_a_batch_is_one_request_in_the_order_given_and_is_not_paid_twice(world, gemini, web):
    web.pages |= {"/slow": "/3", "/3": picture("GIF", (3, 3)), "/1": picture("WEBP", (1, 1))}
    world.write("a.bmp", picture("BMP", (4, 4)))
    world.write("z.tif", picture("TIFF", (2, 2)))
    sources = [web.url("/slow"), "z.tif", web.url("/1"), "a.bmp", "z.tif"]
    async with world.connect() as agent:
        await agent.answer(BATCH, image_sources=sources, prompt="", model=None)
        again = await agent.answer(BATCH, image_sources=json.dumps(sources))
    [call] = gemini.calls
    assert [image.width for image in seen(call)] == [3, 2, 1, 4, 2]
    assert "compare" in call.text and "127.0.0.1" not in call.text
    assert (again["meta"]["requests_spent"], again["meta"]["cache_hits"]) == (0, 1)


async def test_the_model_is_the_argument_or_the_variable_or_the_chain(world, gemini):
    gemini.cue(faults.daily_quota(), model=CHAIN[0])
    async with world.connect() as agent:
        chained = await agent.answer(ONE, image_source="shot.png")
    world.env["GEMINI_VISION_MODEL"] = f"models/{CHAIN[2]}"
    async with world.connect() as agent:
        default = await agent.answer(ONE, image_source="shot.png", model=" ")
        pinned = await agent.answer(ONE, image_source="shot.png", model=CHAIN[3])
    assert [answer["meta"]["models_used"] for answer in (chained, default, pinned)] == [[name] for name in CHAIN[1:]]
    world.env["GEMINI_VISION_MODEL"] = "../files"
    async with world.connect() as agent:
        assert (await agent.failure(ONE, image_source="shot.png"))["error"] == "bad_config"


async def test_a_bad_image_is_named_before_anyone_is_asked(world, gemini):
    world.write("notes.png", "BM is short for bookmark")
    world.write("cut.png", picture(size=(99, 99))[:-40])
    world.write(".ssh/key.png", picture())
    (world.user_home / "private.txt").write_text("GIF89a")
    expected = {
        "missing.png": "path_not_found",
        "notes.png": "not_an_image",
        "cut.png": "damaged_file",
        ".ssh/key.png": "file_withheld",
        ".": "not_a_file",
        "*.png": "not_a_file",
        "": "bad_path",
        "data:image/png;base64,AAAA": "bad_url",
        f"{gemini.url}/a.png": "url_blocked",
        str(world.user_home / "private.txt"): "path_not_found",
        str(world.user_home / "absent.txt"): "path_not_found",
    }
    async with world.connect() as agent:
        for name, code in expected.items():
            body, failed = await agent.raw(BATCH, image_sources=["shot.png", name])
            assert (failed, body["error"], body["image"]) == (True, code, 2), name
            assert body["message"].startswith("Image 2: ")
        for count in (1, 6):
            assert (await agent.failure(BATCH, image_sources=["shot.png"] * count))["error"] == "invalid_argument"
    assert gemini.calls == []


async def test_a_url_that_fails_in_a_batch_is_named_and_stops_the_rest(world, gemini, web):
    web.pages |= {"/never": lambda handler: handler.server.closing.wait(), "/page": b"<html>Sign in</html>"}
    world.env["GEMINI_VISION_REQUEST_TIMEOUT_MS"] = "999000"
    async with world.connect() as agent:
        for path, code in {"/gone": "url_status", "/page": "not_an_image"}.items():
            error = await agent.failure(BATCH, image_sources=[web.url("/never"), "shot.png", web.url(f"{path}?s=hid")])
            assert (error["error"], error["image"], error["path"]) == (code, 3, web.url(path))
    assert gemini.calls == []


async def test_exactly_the_size_limit_passes(world, web, shot):
    data = shot.read_bytes()
    world.write("over.png", data + b"x")
    web.pages |= {"/shot.png": data, "/over.png": data + b"x"}
    world.env["GEMINI_VISION_MAX_IMAGE_MB"] = repr(len(data) / 2**20)
    async with world.connect() as agent:
        await agent.answer(BATCH, image_sources=["shot.png", web.url("/shot.png")])
        for source in ("over.png", web.url("/over.png")):
            error = await agent.failure(ONE, image_source=source)
            assert (error["error"], "GEMINI_VISION_MAX_IMAGE_MB" in error["fix"]) == ("file_too_large", True)
            assert "analyze_files" in error["fix"]
        assert "analyze_files" in (await agent.failure(BATCH, image_sources=["shot.png"] * 6))["fix"]


async def test_a_kind_of_source_that_is_switched_off_cannot_be_had_through_another_tool(world, gemini, web):
    world.env |= {"GEMINI_VISION_ALLOW_URL": "false", "GEMINI_VISION_ALLOW_LOCAL_FILE": "False"}
    (outside := world.user_home / "photo.png").write_bytes(picture())
    async with world.connect() as agent:
        errors = [await agent.failure(ONE, image_source=name) for name in ("shot.png", str(outside), web.url("/a"))]
        errors += [await agent.failure("analyze_file", task="?", path=name) for name in (web.url("/a"), str(outside))]
    codes = ["local_files_disabled", "local_files_disabled", "urls_disabled", "urls_disabled", "outside_roots"]
    assert ([error["error"] for error in errors], gemini.calls, web.requests) == (codes, [], [])


async def test_a_remote_caller_gets_only_what_the_operator_allows(world, web):
    web.pages["/a.png"] = picture()
    for allowed, source, refused in (("urls", web.url("/a.png"), "shot.png"), ("images", "shot.png", web.url("/"))):
        world.configure(remote={allowed: True})
        async with world.connect(serving=ServerOptions(remote=True)) as agent:
            await agent.answer(ONE, image_source=source)
            assert (await agent.failure(ONE, image_source=refused))["error"] == "remote_not_allowed"


@pytest.mark.slow
async def test_a_silent_or_blocked_answer_is_a_failure(world, gemini):
    async with world.connect() as agent:
        gemini.cue(faults.blocked())
        assert (await agent.failure(ONE, image_source="shot.png"))["error"] == "blocked"
    world.env["GEMINI_VISION_GEMINI_TIMEOUT_MS"] = "200"
    gemini.cue(faults.silence(60), times=None)
    async with world.connect() as agent:
        assert (await agent.failure(ONE, image_source="shot.png"))["error"] == "timeout"


@pytest.mark.slow
async def test_a_slow_answer_gives_a_handle(world, gemini):
    world.configure(consent="off")
    gemini.cue(faults.hold(release := threading.Event()))
    async with world.connect() as agent:
        handle = await agent.call(ONE, image_source="shot.png", prompt="FACT-late", wait_seconds=0)
        release.set()
        assert "FACT-late" in (await agent.answer("analyze_result", request_id=handle["request_id"]))["result"]


@pytest.mark.parametrize("how", ["config", "variable"])
async def test_chinese_notices_prompts_and_errors(world, gemini, how):
    if how == "config":
        world.configure(language="zh")
    else:
        world.env["GEMBRIDGE_LANG"] = "zh"
    async with world.connect() as agent:
        notice = (await agent.call(ONE, image_source="shot.png"))["notice"]
        await agent.answer(ONE, image_source="shot.png", confirm_send_to_gemini=True)
        missing = await agent.failure(BATCH, image_sources=["shot.png", "missing.png"])
        too_few = await agent.failure(BATCH, image_sources=["shot.png"])
        gemini.cue(faults.bad_request("Unable to process input image."))
        refused = await agent.failure(BATCH, image_sources=["shot.png"] * 2)
        elsewhere = await agent.failure("analyze_file", task="?", path="missing.png")
    assert notice.startswith("需要你的确认：") and "训练" in notice and "confirm_send_to_gemini" in notice
    assert ["请详细描述" in gemini.calls[0].text, "比较" in gemini.calls[1].text] == [True, True]
    assert missing["message"] == "图片加载失败: 第 2 张: 找不到这张图片（missing.png）。"
    assert (too_few["message"], refused["message"]) == ("参数有误。", "Google 拒绝了这个请求。")
    assert (refused["error"], "Unable to process" in refused["detail"]) == ("bad_request", True)
    assert elsewhere["message"] == "missing.png does not exist."


@pytest.mark.slow
async def test_a_failure_that_comes_after_the_handle_is_in_chinese_too(world, gemini):
    world.configure(language="zh", consent="off")
    release = threading.Event()
    gemini.cue(faults.Fault(lambda turn: faults.hold(release).act(turn) or faults.blocked().act(turn)))
    async with world.connect() as agent:
        handle = await agent.call(ONE, image_source="shot.png", wait_seconds=0)
        release.set()
        error = await agent.failure("analyze_result", request_id=handle["request_id"])
    assert error["message"] == "Gemini 拒绝回答此内容。"


@pytest.mark.parametrize("request_id", ["images-1", "look-1", "gemini-1"])
async def test_an_id_that_imitates_another_tools_does_not_change_a_result(world, gemini, request_id):
    world.configure(language="zh")
    gemini.cue(faults.blocked())
    async with world.connect() as agent:
        first = await agent.failure("gemini_generate", prompt="Hello", request_id=request_id)
        assert await agent.failure("analyze_result", request_id=request_id) == first
    assert first["error"] == "blocked" and first["message"].isascii()


def test_each_failure_of_gemini_has_chinese_words_of_its_own():
    codes = {"unheard_of", *(policy.code for policy in POLICIES.values())}
    assert len({in_chinese({"error": code, "message": "", "fix": ""})["message"] for code in codes}) == len(codes)


@pytest.mark.slow
async def test_a_scan_whose_later_pages_went_unsent_is_no_clean_run(world):
    world.write("fax.tiff", picture("TIFF", save_all=True, append_images=[Image.new("RGB", (24, 16))] * 32))
    async with world.connect() as agent:
        looked = await agent.answer(ONE, image_source="fax.tiff")
        asked = await agent.answer("analyze_files", task="What is owed?", paths=["fax.tiff", "shot.png"])

    assert looked["report"].endswith("1 file partly read") and asked["report"].endswith("1 file partly read")


async def test_the_end_of_the_quota_points_to_a_tool_that_can_overflow(world, gemini):
    gemini.cue(faults.daily_quota(), times=len(CHAIN))
    async with world.connect() as agent:
        assert "analyze_files" in (await agent.failure(ONE, image_source="shot.png"))["fix"]
        await agent.answer("analyze_files", task="What is it?", paths=["shot.png"], overflow="lite")
