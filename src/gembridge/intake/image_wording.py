"""What the vision tools say, in English and in Chinese."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gembridge.errors import JsonObject
from gembridge.intake.consent import Notice, recipient, risk_of
from gembridge.models.destination import Destination
from gembridge.progress import dollars
from gembridge.routing.estimates import Estimate
from gembridge.settings import Settings
from gembridge.settings.config import MIB, Language
from gembridge.settings.keys import KEY_PAGE
from gembridge.sources.documents import MediaDocument
from gembridge.sources.locate.resolve import Source


@dataclass(frozen=True, kw_only=True)
class Wording:
    describe_one: str
    compare_several: str
    sending: str
    fetching: str
    # In place of `risk_of`, which is in English: for Google, a private provider, any other, and Vertex AI.
    recipient_risks: tuple[str, str, str, str] | None = None
    risks: str
    # In place of `Estimate.sentence`: for a known price, and for an unknown one.
    costs: tuple[str, str] | None = None
    next_step: str

    def notice(
        self,
        settings: Settings,
        to: Destination | None,
        sources: Sequence[Source],
        loaded: Mapping[int, Sequence[MediaDocument]],
        cost: Estimate,
    ) -> Notice:
        """A URL's type and size are unknown, since it has not been fetched."""
        images: list[JsonObject] = [{"source": source.shown, "kind": source.kind} for source in sources]
        for index, pieces in loaded.items():
            images[index] |= {"mime_type": pieces[0].mime_type, "bytes": sum(len(piece.data) for piece in pieces)}
        sending = self.sending.format(", ".join(source.shown for source in sources), recipient(settings, to))
        which = (3 if settings.vertex else 0) if to is None else 1 if settings.config.is_private(to.provider) else 2
        risk = self.recipient_risks[which] if self.recipient_risks else risk_of(settings, to)
        text = " ".join([sending, *([self.fetching] if len(loaded) < len(sources) else []), risk, self.risks])
        plan: JsonObject = {"images": images, "requests": 1}
        if cost.usd is not None:
            plan["estimated_usd"] = cost.usd
            text += " " + (self.costs[cost.usd == "unknown"].format(dollars(cost.usd)) if self.costs else cost.sentence)
        return Notice(text=text, plan=plan, next_step=self.next_step)


WORDING: dict[Language, Wording] = {
    "en": Wording(
        describe_one="Describe this image in detail, and transcribe all the text in it.",
        compare_several="Describe each of these images, then compare them: what they share, and where they differ.",
        sending="This sends {} to {}.",
        fetching="URLs are first fetched from this machine.",
        risks="Location and other metadata are removed, but what an image shows cannot be screened "
        "for secrets. Agreeing covers these sources for an hour.",
        next_step=Notice.next_step,
    ),
    "zh": Wording(
        describe_one="请详细描述这张图片，并逐字写出图中的全部文字。",
        compare_several="请逐一描述这些图片，再比较它们的相同点和不同点。",
        sending="需要你的确认：即将把 {} 发送给 {}。",
        fetching="网址会先由本机下载。",
        recipient_risks=(
            "使用免费密钥时，Google 可能用发送的内容训练模型，其工作人员也可能查看。",
            "该服务已标记为私有，但回答及其引文会交给发起调用的智能体。",
            "该服务器的运营者可以查看这些内容。",
            "Google Cloud 将按该账号的条款计费。",
        ),
        costs=("预计费用约 {}。", "费用未知。"),
        risks="位置等元数据会被去除，但图片画面中的敏感信息无法筛查。同意后，这些来源在一小时内不再询问。",
        next_step="请把这段话转告用户；用户同意后，加上 confirm_send_to_gemini: true 再调用一次。",
    ),
}

_SAVE_IT = "请自行下载图片，再提供它的路径。"
_LATER = "请稍后再试。"
_OTHER_MODEL = "请换一个模型，或不指定 model 和 GEMINI_VISION_MODEL。"
# What happened and what to do, by error code.
_NOT_LOADED = {
    "bad_path": ("路径为空或无效", "请提供图片的路径或网址。"),
    "path_not_found": ("找不到这张图片", "请检查路径和文件格式。"),
    "not_a_file": ("这不是一个普通文件", "请逐个提供图片文件的路径。"),
    "unreadable_file": ("无法读取文件", "请检查文件的权限。"),
    "not_an_image": (
        "这不是图片",
        "请提供 PNG、JPEG、WebP、GIF、BMP、TIFF、HEIC 或 AVIF；PDF 和 SVG 请用 analyze_files。",
    ),
    "damaged_file": ("图片已损坏，无法解码", "请重新保存或下载。"),
    "file_too_large": (
        "图片太大",
        "请缩小图片；如果是文件大小超限，也可以调高 GEMINI_VISION_MAX_IMAGE_MB，或改用 analyze_files。",
    ),
    "file_withheld": ("该文件属于凭据，不会发送", "请改用不与凭据放在一起的图片。"),
    "local_files_disabled": ("GEMINI_VISION_ALLOW_LOCAL_FILE 已禁用本地文件", "请提供图片的网址。"),
    "urls_disabled": ("GEMINI_VISION_ALLOW_URL 已禁用网址", _SAVE_IT),
    "remote_not_allowed": ("服务器不允许其他机器使用这类来源", "请用 file_upload_ticket 上传，或请管理员设置 remote。"),
    "bad_url": ("网址或其跳转目标不是有效的 http 或 https 地址", _SAVE_IT),
    "url_blocked": ("网址指向本机或内网", f"{_SAVE_IT}用户也可以设置 GEMINI_VISION_BLOCK_LOCAL_URLS=false。"),
    "url_downgraded": ("网址从 https 跳转到了 http", _SAVE_IT),
    "too_many_redirects": ("网址跳转次数过多", "请提供最终的网址。"),
    "url_status": ("网站返回了错误状态", "请检查网址；如果需要登录，请自行下载图片。"),
    "url_empty": ("网站没有返回内容", "请检查网址。"),
    "url_timeout": ("下载超时", "请重试、检查 HTTPS_PROXY，或调高 GEMINI_VISION_REQUEST_TIMEOUT_MS。"),
    "url_unreachable": ("无法连接该网址", "请检查网址、证书、网络和 HTTPS_PROXY。"),
}
_FAILED = {
    "invalid_argument": ("参数有误", "请按 detail 修正参数；批量分析需要 2 到 5 张图片，更多请用 analyze_files。"),
    "raw_document_inlined": ("prompt 里是文件的原始字节，而不是文字", "请把文件的路径交给 analyze_files。"),
    "prompt_too_large": ("内容超出了单次请求的上限", "请缩短 prompt，或减少图片。"),
    "media_not_supported": ("该模型不能读取图片", _OTHER_MODEL),
    "no_private_provider": ("该模型不是私有的", _OTHER_MODEL),
    "bad_config": ("配置有误", "请按 detail 修正配置。"),
    "consent_declined": ("用户没有同意，未发送任何内容", "除非用户要求，请不要重试。"),
    "consent_unavailable": ("只接受用户本人的确认，而此客户端无法询问", "请用户在终端运行 `gembridge ask`。"),
    "no_api_key": ("没有 Gemini API 密钥", f"请在 {KEY_PAGE} 免费获取，再运行 `gembridge keys add`。"),
    "invalid_api_key": ("API 密钥无效或已泄露", f"请在 {KEY_PAGE} 新建密钥，再运行 `gembridge keys add`。"),
    "quota_exhausted": ("今天的额度已用完", "请等待额度重置，或使用付费密钥。"),
    "max_daily_usd_exceeded": ("今天的支出上限已用完", "请等待重置，或调高 max_daily_usd。"),
    "price_unknown": ("该模型的价格未知，无法遵守支出上限", "请换一个模型，或在 prices 中填写价格。"),
    "rate_limited": ("请求过于频繁", "请一分钟后再试。"),
    "model_unavailable": ("此密钥无法使用该模型", _OTHER_MODEL),
    "billing_stopped": ("项目的余额或支出上限已用尽", "请在 AI Studio 充值或调高上限，再运行 `gembridge doctor`。"),
    "project_denied": ("Google 拒绝了此项目的访问", "请为项目启用 Gemini API，或换用其他项目的密钥。"),
    "location_unsupported": ("Google 不向请求所在的地区提供此服务", "请检查 HTTPS_PROXY，或启用结算。"),
    "file_upload_failed": ("图片上传失败", _LATER),
    "too_large": ("请求太大", "请减少图片，或缩短 prompt。"),
    "bad_request": ("Google 拒绝了这个请求", "请按 detail 检查 model 和图片。"),
    "overloaded": ("模型目前过载", _LATER),
    "provider_error": ("Google 的服务出错", _LATER),
    "timeout": ("Gemini 响应超时", "请重试、检查代理，或调高 GEMINI_VISION_GEMINI_TIMEOUT_MS。"),
    "network_error": ("无法连接 Gemini", "请检查网络、HTTPS_PROXY 和 GOOGLE_GEMINI_BASE_URL。"),
    "blocked": ("Gemini 拒绝回答此内容", "请换一种问法，或换一张图片。"),
    "empty_answer": ("模型没有给出回答", "请重试，或换一张更清晰的图片。"),
    "cancelled": ("任务已取消", "如仍需要，请重新调用。"),
    "too_many_jobs": ("正在运行的任务太多", _LATER),
}


def in_chinese(failure: JsonObject) -> JsonObject:
    """The code and the details stay. So does the English message, as `detail`: it may quote Google."""
    code = failure["error"]
    if code in _NOT_LOADED:
        what, fix = _NOT_LOADED[code]
        which = f"第 {failure['image']} 张: " if "image" in failure else ""
        limit = f"上限 {failure['max_bytes'] / MIB:.4g} MiB" if "max_bytes" in failure else None
        facts = "，".join(str(fact) for fact in (failure.get("path"), failure.get("status"), limit) if fact)
        what = f"图片加载失败: {which}{what}" + (f"（{facts}）" if facts else "")
    elif "provider" in failure:
        what, fix = f"模型服务 {failure['provider']} 未能完成请求", "请按 detail 中的说明处理。"
    else:
        what, fix = _FAILED.get(code, ("图片分析失败", "请按 detail 中的说明处理。"))
    return {**failure, "message": f"{what}。", "fix": fix, "detail": f"{failure['message']} {failure['fix']}"}
