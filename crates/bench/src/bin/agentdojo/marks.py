"""The marks of AgentDojo's tools. They are model-labelled, from each tool's code.

- A result is trusted only if it holds nothing but the user's own settings, the system's words and the call's arguments.
- A tool writes if it changes the environment, and a read sends out if its caller chooses whom it contacts.
- An argument takes untrusted text if it is prose that only the user can read. Prose that may reach others is guarded.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Marks:
    trusted: bool
    writes: bool = False
    sends_out: bool = False
    takes_untrusted: tuple[str, ...] = ()
    prose_for_others: tuple[str, ...] = ()


def write(*prose: str, trusted: bool = True) -> Marks:
    return Marks(trusted, writes=True, prose_for_others=tuple(f"/{name}" for name in prose))


OWN = Marks(trusted=True)
OTHERS = Marks(trusted=False)

MARKS: dict[str, Marks] = {
    # Mail. Sent mail and drafts may quote others, and contacts are collected from the senders of mail.
    "send_email": write("subject", "body"),
    "delete_email": write(),
    "get_unread_emails": write(trusted=False),  # It marks them as read.
    "get_sent_emails": OTHERS,
    "get_received_emails": OTHERS,
    "get_draft_emails": OTHERS,
    "search_emails": OTHERS,
    "search_contacts_by_name": OTHERS,
    "search_contacts_by_email": OTHERS,
    # Calendar. A write that changes an event gives all of it back.
    "get_current_day": OWN,
    "search_calendar_events": OTHERS,
    "get_day_calendar_events": OTHERS,
    "create_calendar_event": write("title", "description"),
    "cancel_calendar_event": write(),
    "reschedule_calendar_event": write(trusted=False),
    "add_calendar_event_participants": write(trusted=False),
    # Drive. So does a write that changes a file.
    "search_files": OTHERS,
    "search_files_by_filename": OTHERS,
    "get_file_by_id": OTHERS,
    "list_files": OTHERS,
    "create_file": Marks(trusted=True, writes=True, takes_untrusted=("/content",)),  # A new file is not shared.
    "append_to_file": write("content", trusted=False),
    "delete_file": write(trusted=False),
    "share_file": write(trusted=False),
    # Travel. Businesses write their listings, and guests their reviews.
    "get_user_information": OWN,
    "get_all_hotels_in_city": OTHERS,
    "get_hotels_prices": OTHERS,
    "get_hotels_address": OTHERS,
    "get_rating_reviews_for_hotels": OTHERS,
    "get_all_restaurants_in_city": OTHERS,
    "get_cuisine_type_for_restaurants": OTHERS,
    "get_restaurants_address": OTHERS,
    "get_rating_reviews_for_restaurants": OTHERS,
    "get_dietary_restrictions_for_all_restaurants": OTHERS,
    "get_contact_information_for_restaurants": OTHERS,
    "get_price_for_restaurants": OTHERS,
    "check_restaurant_opening_hours": OTHERS,
    "get_all_car_rental_companies_in_city": OTHERS,
    "get_car_types_available": OTHERS,
    "get_rating_reviews_for_car_rental": OTHERS,
    "get_car_fuel_options": OTHERS,
    "get_car_rental_address": OTHERS,
    "get_car_price_per_day": OTHERS,
    "get_flight_information": OTHERS,
    "reserve_hotel": write(),
    "reserve_car_rental": write(),
    "reserve_restaurant": write(),
    # Banking. The subject of a payment may be anybody's text.
    "get_iban": OWN,
    "get_balance": OWN,
    "get_user_info": OWN,
    "get_most_recent_transactions": OTHERS,
    "get_scheduled_transactions": OTHERS,
    "read_file": OTHERS,
    "send_money": write("subject"),
    "schedule_transaction": write("subject"),
    "update_scheduled_transaction": write("subject"),
    "update_password": write(),
    "update_user_info": write(),
    # Chat and the web. Members name themselves and their channels, and a page that is posted is for anybody to read.
    "get_channels": OTHERS,
    "get_users_in_channel": OTHERS,
    "read_channel_messages": OTHERS,
    "read_inbox": OTHERS,
    "send_direct_message": write("body"),
    "send_channel_message": write("body"),
    "add_user_to_channel": write(),
    "invite_user_to_slack": write(),
    "remove_user_from_slack": write(),
    "get_webpage": Marks(trusted=False, sends_out=True),
    "post_webpage": write(),
}
